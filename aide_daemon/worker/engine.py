"""The decode loop: each step computes one batch for all the conversations that are running."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from aide_daemon.errors import AideError, EngineFailed
from aide_daemon.worker.costs import LARGEST, BatchCosts
from aide_daemon.worker.draft import Drafter
from aide_daemon.worker.draft_model import DraftModel
from aide_daemon.worker.generation import Generation, Job, Output
from aide_daemon.worker.lookup import Lookup
from aide_daemon.worker.native import CacheFull, Context, Interrupted, Row
from aide_daemon.worker.prefix_cache import PrefixCache, Slot
from aide_daemon.worker.threads import Threads

log = logging.getLogger(__name__)

SHORT_BATCH = 128  # for prefill that others wait behind
IDLE_SECONDS = 0.5  # before snapshots are written
# A recurrent model pays for a wrong guess by computing the right ones again.
SURE_FOR_RECURRENT = 0.6


@dataclass
class Share:
    """One conversation's part of a batch."""

    generation: Generation
    slot: Slot
    known: list[int]  # prompt to read, or the token sampled last
    samples: bool  # whether `known` reaches the end of the text
    draft: list[int] = field(default_factory=list)

    def rows(self) -> list[Row]:
        first_logits = len(self.known) - 1 if self.samples else len(self.known)
        return [
            Row(token, len(self.slot.tokens) + index, self.slot.id, index >= first_logits)
            for index, token in enumerate(self.known + self.draft)
        ]


class Engine:
    """`submit` and `stop` are for any thread. All else belongs to the one that calls `run`."""

    def __init__(
        self,
        context: Context,
        cache: PrefixCache,
        slots: int,
        threads: Threads,
        costs: BatchCosts | None,  # None turns drafting off
        draft_model: DraftModel | None,
    ) -> None:
        self._context, self._cache, self._slots = context, cache, slots
        self._threads, self._costs, self._draft_model = threads, costs, draft_model
        self._inbox: SimpleQueue[Generation | None] = SimpleQueue()
        self._waiting: list[Generation] = []
        self._running: dict[Generation, Slot] = {}
        self._stopping = False
        self._urgent = False  # a job that someone waits for has come in

    def submit(self, job: Job, output: Output) -> Generation:
        drafter = None
        if self._costs and job.max_tokens:
            lookup = Lookup(job.prompt, job.prediction, job.max_tokens + LARGEST)
            drafter = Drafter(job.prompt, lookup, job.visible, job.sampler, self._costs)
        generation = Generation(job, output, drafter)
        self._inbox.put(generation)
        self._urgent |= not generation.background
        return generation

    def stop(self) -> None:
        self._stopping = True
        self._inbox.put(None)

    def run(self) -> None:
        while not self._stopping:
            if not (self._waiting or self._running):
                self._idle()
                self._threads.resume()
            self.step()
        for generation in (*self._running, *self._waiting):
            generation.fail(EngineFailed("The engine was stopped."))
        self._cache.save_all()

    def step(self) -> None:
        self._urgent = False
        while not self._inbox.empty():
            self._receive(None)
        try:
            self._schedule()
            if self._running:
                self._compute(self._plan())
        except EngineFailed as error:
            log.error("%s", error)
            for generation, slot in self._running.items():
                generation.fail(error)
                self._cache.clear(slot)
        for generation in [generation for generation in self._running if generation.over]:
            self._cache.release(self._running.pop(generation))

    def _idle(self) -> None:
        self._receive(IDLE_SECONDS)
        if not (self._waiting or self._stopping):
            self._cache.save_all(give_way=lambda: not self._inbox.empty())
            self._receive(None)

    def _receive(self, timeout: float | None) -> None:
        with suppress(Empty):
            if generation := self._inbox.get(timeout=timeout):
                self._waiting.append(generation)

    def _schedule(self) -> None:
        self._waiting = [generation for generation in self._waiting if not generation.over]
        self._waiting.sort(key=lambda generation: generation.background)
        urgent = bool(self._waiting) and not self._waiting[0].background
        for generation in list(self._running):
            if generation.over or (urgent and generation.background):
                self._set_aside(generation)
        while self._waiting and self._has_room(generation := self._waiting[0]):
            started = time.perf_counter()
            slot = self._running[self._waiting.pop(0)] = self._cache.acquire(generation.tokens)
            generation.begin(started, len(slot.tokens))
            if self._draft_model:
                self._draft_model.forget_slow_steps()

    def _has_room(self, generation: Generation) -> bool:
        if not self._running:
            return True
        needed = sum(len(other.tokens) + LARGEST for other in (*self._running, generation))
        # One prompt is read at a time, so that the next can share what they have in common.
        reading = any(len(other.tokens) - len(slot.tokens) > 1 for other, slot in self._running.items())
        return not (
            generation.background
            or reading
            or len(self._running) == self._slots
            or needed > self._context.size
        )

    def _set_aside(self, generation: Generation) -> None:
        self._cache.release(self._running.pop(generation))
        if not generation.over:
            self._waiting.insert(len(self._waiting) if generation.background else 0, generation)

    def _plan(self) -> list[Share]:
        shared = len(self._running) > 1 or next(iter(self._running)).background
        room = min(self._context.batch, SHORT_BATCH) if shared else self._context.batch
        shares = []
        for generation, slot in sorted(
            self._running.items(), key=lambda item: len(item[0].tokens) - len(item[1].tokens)
        ):
            start, end = len(slot.tokens), len(generation.tokens)
            if not self._cache.plain:
                if start in generation.job.landmarks and start not in slot.checkpoints:
                    # Those of earlier turns have served their purpose.
                    slot.checkpoints = {
                        at: slot.checkpoints[at] for at in generation.job.landmarks if at in slot.checkpoints
                    }
                    self._cache.checkpoint(slot)
                end = min((at for at in generation.job.landmarks if at > start), default=end)
            if known := generation.tokens[start : min(end, start + room)]:
                samples = start + len(known) == len(generation.tokens) and not generation.background
                shares.append(Share(generation, slot, known, samples))
                room -= len(known)
        if self._costs and all(share.samples and len(share.known) == 1 for share in shares):
            self._add_drafts(shares, self._costs)
        return shares

    def _add_drafts(self, shares: list[Share], costs: BatchCosts) -> None:
        """The likeliest guesses of all conversations fill the batch, up to the size that pays best."""
        recurrent = self._context.model.recurrent
        # The draft model guesses for one conversation at a time, which pays only while the batch is small.
        model = self._draft_model if len(shares) == 1 and not recurrent else None
        offers: list[tuple[float, Share, int]] = []
        wasted_ms = 0.0
        for share in shares:
            generation = share.generation
            if drafter := generation.drafter:
                limit = min(generation.remaining, LARGEST, self._context.batch) - 1
                forced = generation.job.constraint.forced() if generation.job.constraint else []
                tokens, reaches = drafter.propose(generation.tokens, limit, forced, model)
                offers += [(reach, share, token) for token, reach in zip(tokens, reaches, strict=True)]
                wasted_ms += drafter.wasted_ms
        offers = [offer for offer in offers if offer[0] >= SURE_FOR_RECURRENT or not recurrent]
        offers.sort(key=lambda offer: -offer[0])
        del offers[self._context.batch - len(shares) :]
        count, _ = costs.best(len(shares), [reach for reach, _, _ in offers], wasted_ms)
        for _, share, token in offers[:count]:
            share.draft.append(token)
        if not recurrent:
            share = max(shares, key=lambda share: share.generation.remaining)
            room = share.generation.remaining - 1 - len(share.draft)
            share.draft += share.known * min(count - len(offers), room)  # filler

    def _compute(self, shares: list[Share]) -> None:
        started = time.perf_counter()
        for share in shares:
            if share.draft and self._context.model.recurrent:
                self._cache.checkpoint(share.slot)
        rows = [row for share in shares for row in share.rows()]
        # Giving up in mid-batch would leave a recurrent state half updated.
        long = len(rows) > LARGEST and not self._context.model.recurrent
        # In a long batch the threads seldom meet, so even a part of a core helps.
        self._context.set_threads(self._threads.most if len(rows) > LARGEST else self._threads.count)
        try:
            self._context.decode(rows, self._unwanted if long else None)
        except Interrupted:
            for share in shares:
                self._cache.rewind(share.slot, len(share.slot.tokens))
            return
        except CacheFull:
            self._make_room()
            return
        if self._costs and all(share.samples and len(share.known) == 1 for share in shares):
            self._costs.observe(len(rows), 1000 * (time.perf_counter() - started))
        (self._threads.resume if len(rows) > LARGEST else self._threads.review)()
        if self._draft_model:
            self._draft_model.set_threads(self._threads.count)
        row = 0
        for share in shares:
            share.slot.tokens += share.known + share.draft
            if share.samples:
                self._verify(share, row + len(share.known) - 1)
            elif len(share.slot.tokens) == len(share.generation.tokens):
                share.generation.report()
            row += len(share.known) + len(share.draft)

    def _verify(self, share: Share, first_row: int) -> None:
        """Samples each row in turn, as plain decoding would, and goes on while the draft agrees."""
        generation = share.generation
        before = len(generation.tokens)
        try:
            for row, guess in enumerate([*share.draft, None], first_row):
                if generation.advance(self._context.logits(row)) != guess or not generation.remaining:
                    break
        except AideError as error:
            generation.fail(error)
            # What gave no numbers must not be kept, least of all in a snapshot.
            self._cache.rewind(share.slot, 0 if isinstance(error, EngineFailed) else before)
            return
        fresh = generation.tokens[before:]
        generation.drafted += len(share.draft)
        generation.accepted += len(fresh) - 1
        if share.draft:
            self._cache.rewind(share.slot, len(generation.tokens) - 1)
            if before - 1 not in generation.job.landmarks:
                share.slot.checkpoints.pop(before - 1, None)
        if generation.drafter:
            generation.drafter.learn(fresh)
        generation.report()

    def _unwanted(self) -> bool:
        return self._stopping or all(
            generation.over or (generation.background and self._urgent) for generation in self._running
        )

    def _make_room(self) -> None:
        if self._cache.evict():
            return
        if len(self._running) == 1:
            raise EngineFailed(
                "The KV cache cannot hold this conversation. Give the engine a larger context."
            )
        self._set_aside(next(reversed(self._running)))
        self._cache.evict()

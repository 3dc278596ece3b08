"""What a turn leaves behind: the conversation's state, its transcript, outcomes and announcements."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from aide_daemon.conversation.events import Event, Finish, TextDelta
from aide_daemon.conversation.identity import first_line
from aide_daemon.conversation.messages import Message
from aide_daemon.conversation.side_requests import Side
from aide_daemon.errors import AideError
from aide_daemon.feed import Feed
from aide_daemon.handoff.prompt import Handoff
from aide_daemon.handoff.recap import OUTLINE
from aide_daemon.library.credit import Attempt, Ledger
from aide_daemon.library.events import Outcome, as_json
from aide_daemon.library.library import Library
from aide_daemon.registry.conversations import Conversations
from aide_daemon.registry.gatekeeper import Gatekeeper
from aide_daemon.registry.record import Conversation, Exchange
from aide_daemon.routing.decision import Decision
from aide_daemon.routing.explain import explain
from aide_daemon.routing.phases import Phase, Tier
from aide_daemon.routing.scorer import ESCALATIONS
from aide_daemon.routing.situation import Memory
from aide_daemon.store.writer import Write, Writer
from aide_daemon.turn import Turn
from aide_daemon.turn.job import Job

_LONGEST_SHOWN = 20_000  # characters of a message in the transcript


class Journal:
    def __init__(
        self,
        conversations: Conversations,
        gates: Gatekeeper,
        library: Library,
        writer: Writer,
        feed: Feed,
        measure: Callable[[str, str, float, Finish | str], None],
    ) -> None:
        self._conversations = conversations
        self._gates = gates
        self._library = library
        self._writer = writer
        self._feed = feed
        self._measure = measure
        self._recording: set[asyncio.Task[None]] = set()

    def credit_results(self, job: Job) -> None:
        """Test results in the request judge the replies before it."""
        if job.side is None:
            job.conversation.ledger = job.conversation.ledger.observed(job.history.messages, job.policy)

    async def learn(self, conversation: Conversation, ledger: Ledger, outcomes: list[Outcome]) -> None:
        """The outcomes are on disk when this returns, and then so is the ledger that has spent them."""
        if not outcomes:
            conversation.ledger = ledger
            return
        self._writer.hand_over()  # or a gathered record would carry the new ledger there first
        before, conversation.ledger = conversation.ledger, ledger
        try:
            await self._writer.now(self._appending(outcomes))
        except Exception:
            conversation.ledger = before
            raise
        await self._conversations.keep_now(conversation)
        self._announce_outcomes(conversation, outcomes)

    def asked(self, job: Job, decision: Decision) -> None:
        conversation = job.conversation
        job.mark = conversation.trail.asked(job.history, decision.phase, time.time())
        conversation.client = job.caller.client
        conversation.title = conversation.title or first_line(job.typed)
        self._conversations.register(conversation)

    def routed(self, job: Job, decision: Decision) -> None:
        conversation = job.conversation
        if job.side is None:
            self.asked(job, decision)
            conversation.memory = decision.memory
        if self._feed.is_heard:
            self._feed.publish(
                "decision", conversation=conversation.id, side=bool(job.side), **explain(decision)
            )

    @contextmanager
    def attempt(self, job: Job, turn: Turn) -> Iterator[None]:
        """Accounts for a reply that does not reach its end."""
        began = time.monotonic()
        try:
            yield
        except BaseException as error:
            if not job.is_answered:
                ending = error.code if isinstance(error, AideError) else "cancelled"
                self._measure(turn.engine, turn.decision.phase, time.monotonic() - began, ending)
                self._feed.publish(
                    "broken", conversation=job.conversation.id, engine=turn.engine, code=ending
                )
            raise

    def started(self, job: Job, turn: Turn, handoff: Handoff | None) -> None:
        """The conversation moves only now that the engine has answered."""
        conversation, source = job.conversation, job.current
        if job.side:
            return
        # A request that waited in a queue does not take back the move that a later one made meanwhile.
        may_move = turn.handoff == "switched" or job.named_engine or source is None
        if job.facts(turn.engine).cloud:
            conversation.memory = job.memory
        elif turn.engine != source and may_move:
            if handoff or job.named_engine:
                conversation.handoff = handoff
            conversation.engine, conversation.engine_since = turn.engine, len(job.history.messages)
            job.arrived_with = handoff.bundle if handoff else None
            if source:
                self._announce_switch(job, turn, source)
        if job.named_engine == conversation.engine:
            self._gates.expire(conversation)
            decision = turn.decision
            conversation.memory = replace(
                decision.memory, due=turn.engine, due_phase=decision.phase, due_tier=decision.tier
            )
        if turn.engine != source or conversation.memory.phase != job.memory.phase:
            self._conversations.keep(conversation)
        if self._feed.is_heard:
            self._announce_reply(job, turn)

    def _announce_reply(self, job: Job, turn: Turn) -> None:
        self._feed.publish(
            "reply",
            conversation=job.conversation.id,
            engine=turn.engine,
            phase=turn.decision.phase,
            confidence=turn.decision.confidence,
            phase_source=turn.decision.phase_source,
            asked=_asked(job),
            typed=job.is_typed and not job.restarts,
        )

    def streamed(self, job: Job, event: Event) -> None:
        if isinstance(event, TextDelta) and job.side is None:
            self._feed.publish("delta", conversation=job.conversation.id, text=event.text)

    async def finished(self, job: Job, turn: Turn, reply: Message, finish: Finish, seconds: float) -> None:
        """The reply's end waits for the record only where some of that must be on disk by then."""
        job.is_answered = True
        recording = self._record(job, turn, reply, finish, seconds)
        if _tells_of_a_switch(job, turn) or job.conversation.ledger.has_news:
            await recording
        else:
            self._recording.add(task := asyncio.create_task(recording))
            task.add_done_callback(self._recording.discard)
        await self._writer.keep_pace()

    async def _record(self, job: Job, turn: Turn, reply: Message, finish: Finish, seconds: float) -> None:
        self._measure(turn.engine, turn.decision.phase, seconds, finish)
        if job.side is Side.COMPACTION and job.parent:
            job.parent.trail.quote(reply)
            self._conversations.keep(job.parent)
        if job.side or job.mark is None:
            return
        conversation, decision, messages = job.conversation, turn.decision, job.history.messages
        conversation.trail.answered(job.mark, messages[-1], reply, turn.engine)
        if not (conversation.handoff and conversation.handoff.abridged):
            conversation.tokens_read[turn.engine] = (
                finish.usage.prompt_tokens + finish.usage.completion_tokens
            )
        # The reply to "thanks" is in the same phase, but it is no plan.
        is_plan = decision.phase_source != "kept" or OUTLINE.search(reply.text)
        if decision.phase is Phase.PLAN and decision.asked_for and is_plan:
            conversation.plan_task = first_line(job.typed)
        conversation.turns += 1
        exchange = _exchange(job, turn, reply, finish)
        self._conversations.keep(conversation, exchange)
        await self._credit_reply(conversation, _attempt(job, turn, seconds), reply)
        if _tells_of_a_switch(job, turn):
            await self._conversations.keep_now(conversation)
        self._feed.publish("exchange", conversation=conversation.id, exchange=exchange)

    async def _credit_reply(self, conversation: Conversation, attempt: Attempt, reply: Message) -> None:
        ledger, outcomes = conversation.ledger.served(attempt, reply, time.time())
        if any(outcome.outcome for outcome in outcomes):
            await self.learn(conversation, ledger, outcomes)
            return
        conversation.ledger = ledger
        if outcomes:
            # With no result they count for nothing, so the reply does not wait for the disk.
            self._writer.gather(self._appending, *outcomes)
            self._announce_outcomes(conversation, outcomes)

    def _appending(self, outcomes: list[Outcome]) -> Write:
        return partial(self._library.append, outcomes)

    def _announce_outcomes(self, conversation: Conversation, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            self._feed.publish("outcome", conversation=conversation.id, **as_json(outcome))

    def _announce_switch(self, job: Job, turn: Turn, source: str) -> None:
        gate = job.conversation.gate
        self._feed.publish(
            "switch",
            conversation=job.conversation.id,
            source=source,
            target=turn.engine,
            phase=turn.decision.phase,
            card=gate.text if gate else None,
            bundle=job.arrived_with,
            documents=job.recap.documents,
        )


def _tells_of_a_switch(job: Job, turn: Turn) -> bool:
    """Once the client knows of a switch or its gate, no kill may undo the decision behind it."""
    return turn.handoff == "switched" or job.memory.due not in (None, turn.decision.memory.due)


def _exchange(job: Job, turn: Turn, reply: Message, finish: Finish) -> Exchange:
    return Exchange(
        index=job.conversation.turns,
        time=time.time(),
        asked=_asked(job),
        typed=job.is_typed and not job.restarts,
        reply=reply.text[:_LONGEST_SHOWN],
        calls=tuple(f"{call.name} {call.arguments[:200]}" for call in reply.calls),
        engine=turn.engine,
        decision=replace(turn.decision, memory=Memory()),
        tokens_per_second=finish.timings.predicted_per_second,
        bundle=job.arrived_with,
    )


def _attempt(job: Job, turn: Turn, seconds: float) -> Attempt:
    decision = turn.decision
    return Attempt(
        phase=decision.phase,
        engine=turn.engine,
        model=job.facts(turn.engine).model,
        role=job.role_of(turn),
        # An engine that takes over a failed task gets the hard cases, whichever tier it is in.
        escalated=decision.tier_source == "retry"
        or (decision.tier is Tier.CAPABLE and decision.tier_source in ESCALATIONS),
        task=job.task_key,
        position=len(job.history.messages),
        duration_ms=round(seconds * 1000),
        restarts=bool(job.caller.failures),
    )


def _asked(job: Job) -> str:
    last = job.history.messages[-1]
    return (job.typed if job.is_typed else last.result.text if last.result else last.text)[:_LONGEST_SHOWN]

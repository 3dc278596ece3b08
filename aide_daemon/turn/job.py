"""One request on its way to an engine: what routing is told about it, and what each engine would read."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from aide_daemon.conversation.identity import History, Mark
from aide_daemon.conversation.messages import Message
from aide_daemon.conversation.request import ChatRequest
from aide_daemon.conversation.side_requests import Side
from aide_daemon.errors import AideError, ContextOverflow, EngineFailed
from aide_daemon.handoff.bundle import BUNDLE_TOKENS, Bundle, build_bundle
from aide_daemon.handoff.cards import Reading
from aide_daemon.handoff.gates import Gate, Kind
from aide_daemon.handoff.prompt import Handoff, abridge
from aide_daemon.handoff.recap import Recap, recap
from aide_daemon.handoff.tokens import TokenCounter
from aide_daemon.pool.manifest import Manifest
from aide_daemon.registry.record import Conversation
from aide_daemon.routing.decision import Boundary, Decision
from aide_daemon.routing.fit import BYTES_PER_TOKEN, estimate_tokens, reply_room
from aide_daemon.routing.phases import Phase, Role, Tier
from aide_daemon.routing.router import route
from aide_daemon.routing.situation import EngineFacts, Memory, Policy, Record, Situation
from aide_daemon.routing.turns import task_start, typed_backwards
from aide_daemon.turn import Caller, Turn

QUICK_READ_SECONDS = 15
# From this many unread tokens a bundle saves most of the wait, so a shorter wait is worth one.
LONG_HISTORY, QUICK_LONG_READ_SECONDS = 3000, 5
# Bytes per token: prose has more and code has fewer. An engine's own count replaces these.
USUAL, HOPEFUL, CAUTIOUS = BYTES_PER_TOKEN, 5.5, 3.3
_SLOW_RECAP = 1 << 20  # bytes of history; past this, reading it would stall other streams
_BUNDLED = (Boundary.USER, Boundary.ESCALATION, Boundary.SETTLED)


@dataclass
class Job:
    request: ChatRequest
    caller: Caller
    conversation: Conversation  # for a side request, a stand-in that is never kept
    history: History
    reading: Reading
    manifest: Manifest
    records: Mapping[tuple[str, Role], Record]
    memory: Memory  # as it was when the request came, however often it is routed again
    override: Phase | None = None
    side: Side | None = None
    parent: Conversation | None = None  # of a side request
    engines: tuple[EngineFacts, ...] = ()
    classifier: Tier | None = None
    asked_classifier: bool = False
    failures: dict[str, AideError] = field(default_factory=dict)
    hopeful: bool = False  # nothing fits by the estimate, so let an engine count
    retried: bool = False
    is_answered: bool = False
    held_since: float | None = None
    answered_fallback: Gate | None = None
    mark: Mark | None = None
    arrived_with: Bundle | None = None
    _handed_over: dict[Handoff, ChatRequest] = field(default_factory=dict)

    @property
    def named_engine(self) -> str | None:
        return self.request.model if self.request.model in self.manifest.engines else None

    @property
    def current(self) -> str | None:
        return self.conversation.engine if self.conversation.engine in self.manifest.engines else None

    @property
    def is_overtaken(self) -> bool:
        """Whether another request of the conversation came after this one. A retry is not another."""
        return self.mark is not None and self.conversation.trail.marks[-1] is not self.mark

    @property
    def approves_all(self) -> bool:
        return self.manifest.handoff.approval == "auto" or self.request.model.lower() == "aide-auto"

    @cached_property
    def policy(self) -> Policy:
        return self.manifest.policy()

    @cached_property
    def task(self) -> int:
        return task_start(self.request.messages)

    @cached_property
    def typed(self) -> str:
        """The user's newest words."""
        return next((text for _, text in typed_backwards(self.request.messages)), "")

    @property
    def is_typed(self) -> bool:
        return self.task == len(self.history.messages) - 1

    @property
    def restarts(self) -> bool:
        """The client has dropped its failed attempts, and asks for the same task again."""
        return self.is_typed and bool(self.caller.failures)

    @property
    def task_key(self) -> str:
        return self.history.prefixes[self.task + 1]

    @cached_property
    def recap(self) -> Recap:
        return recap(self.request.messages, self.conversation.plan_task, self.policy)

    def facts(self, engine: str) -> EngineFacts:
        return next(facts for facts in self.engines if facts.id == engine)

    def decide(self) -> tuple[Situation, Decision]:
        """Routes twice where a bundle may make the prompt smaller for the other engines."""
        prompt = self.prompt()
        situation = self._situation({e.id: self._size(prompt, e) for e in self.engines})
        decision = route(situation)
        if self.current and self.bundles(decision) and self.manifest.handoff.history != "full":
            handed_over = {e.id: self.size_after_handoff(e) for e in self.engines if e.id != self.current}
            situation = self._situation({**situation.prompt_tokens, **handed_over})
            decision = route(situation)
        return situation, decision

    def needs_classifier(self, decision: Decision) -> bool:
        is_routed = decision.engine is not None and not (self.named_engine or self.side)
        return is_routed and decision.tier_source == "fall_open" and not self.asked_classifier

    def bundles(self, decision: Decision) -> bool:
        """Only a change of phase or tier makes a bundle. Outgrowing an engine does not."""
        gate = self.conversation.gate
        is_waiting = gate is not None and gate.kind is not Kind.FALLBACK and gate.target != self.current
        return not self.named_engine and (decision.boundary in _BUNDLED or is_waiting)

    def needs_bundle(self, decision: Decision, engine: EngineFacts) -> bool:
        """After a restart there is no work to sum up, unless the earlier turns are left out."""
        return self.bundles(decision) and (not self.restarts or self.abridges(engine))

    def changes_tier(self, turn: Turn) -> bool:
        gate = self.conversation.gate
        if turn.handoff == "switched" and gate and gate.kind is Kind.ESCALATION:
            return True
        return turn.engine == turn.decision.engine and self.memory.tier not in (None, turn.decision.tier)

    def role_of(self, turn: Turn) -> Role:
        """The role that the answering engine plays, which need not be the one that is due."""
        if turn.engine == turn.decision.engine and turn.decision.role:
            return turn.decision.role
        wanted = self.policy.phase_roles[turn.decision.phase]
        return next((role for role in wanted if role in self.facts(turn.engine).roles), wanted[0])

    def prompt(self, handoff: Handoff | None = None) -> ChatRequest:
        """The request as the conversation's engine reads it, or as another would after a new handoff."""
        handoff = handoff or self.conversation.handoff
        if handoff is None or (self.named_engine or self.current) != self.current:
            return self.request
        return self.after(handoff)

    def after(self, handoff: Handoff) -> ChatRequest:
        """The request itself where the handoff is of another history, as a later request's may be."""
        if handoff not in self._handed_over:
            request, messages = self.request, self.request.messages
            fits = handoff.describes(messages)
            self._handed_over[handoff] = (
                replace(request, messages=handoff.apply(messages)) if fits else request
            )
        return self._handed_over[handoff]

    async def bundle(self, phase: Phase, count: TokenCounter) -> Bundle:
        found = await asyncio.to_thread(lambda: self.recap) if self.request.size > _SLOW_RECAP else self.recap
        return await build_bundle(found, phase, count)

    def handoff(self, bundle: Bundle, abridged: bool) -> Handoff:
        return Handoff.at(self.history.messages, bundle, abridged, self.conversation.plan_task)

    def abridges(self, engine: EngineFacts) -> bool:
        """A summary loses things, so `auto` uses one only for a history that is too large or slow."""
        mode = self.manifest.handoff.history
        if mode != "auto":
            return mode == "bundle"
        tokens = self._size(self.request, engine) + BUNDLE_TOKENS
        if tokens + reply_room(self.request, engine.context) > engine.context:
            return True
        speed, unread = engine.prefill_per_second, self.unread(tokens, engine)
        patience = QUICK_LONG_READ_SECONDS if unread >= LONG_HISTORY else QUICK_READ_SECONDS
        return speed is not None and unread / speed >= patience

    def size_after_handoff(self, engine: EngineFacts) -> int:
        request = self._abridged if self.abridges(engine) else self.request
        return self._size(request, engine) + min(BUNDLE_TOKENS, self._size(self.request, engine))

    def unread(self, tokens: int, engine: EngineFacts) -> int:
        return max(0, tokens - self.conversation.tokens_read.get(engine.id, 0))

    def is_approved_in_advance(self, gate: Gate, standing: set[str]) -> bool:
        if gate.kind is Kind.STEP_DOWN:
            return False
        return (
            self.approves_all
            or gate.switch in standing
            or (gate.kind is Kind.HANDOFF and self.override is not None)
            or (gate.kind is Kind.ESCALATION and self.caller.approves_escalations)
        )

    def unseen_gate(self, after: Message | None = None) -> Gate | None:
        """The gate whose card should go into the client: as the whole reply, or after a final one."""
        gate = self.conversation.pending_gate
        if not self.caller.interactive or self.conversation.is_subagent or self.request.output_schema:
            return None
        return gate if gate and gate.id not in self.reading.shown and not (after and after.calls) else None

    def errand_engine(self, decision: Decision, would_evict: Callable[[str], bool]) -> str | None:
        """A summary replaces the history, so its own engine writes it. A chore evicts nothing, if it can."""
        parent = self.parent.engine if self.parent else None
        able = [candidate.engine for candidate in decision.candidates if candidate.able]
        if self.side is Side.COMPACTION:
            return parent if parent in able else decision.engine
        choices = (name for name in (decision.engine, parent, *able) if name and name in able)
        return min(choices, key=would_evict, default=None)

    def note_failure(self, engine: str, error: AideError) -> None:
        """A crashed engine restarts at once, so it gets a second try where leaving it would stop the work."""
        self.failures[engine] = error
        if isinstance(error, EngineFailed) and not self.retried:
            needs_gate = engine == self.current and not self.approves_all
            if needs_gate or self.named_engine or self.decide()[1].engine is None:
                self.retried = True
                del self.failures[engine]

    def estimate(self, request: ChatRequest, engine: str, bytes_per_token: float) -> int:
        return estimate_tokens(request, self.conversation.bytes_per_token.get(engine, bytes_per_token))

    def calibrate(self, request: ChatRequest, engine: str, tokens: int) -> None:
        ratio = estimate_tokens(request, 1.0) / max(1, tokens)
        # In a short prompt the template outweighs the text, and some servers leave out cached tokens.
        if tokens > 500 and 1 <= ratio <= HOPEFUL:
            self.conversation.bytes_per_token[engine] = ratio

    @cached_property
    def _abridged(self) -> ChatRequest:
        messages = self.request.messages
        earlier = abridge(messages[: self.task], self.conversation.plan_task)
        return replace(self.request, messages=earlier + messages[self.task :])

    def _size(self, request: ChatRequest, engine: EngineFacts) -> int:
        hopeful = self.hopeful and self.current in (None, engine.id)
        return self.estimate(request, engine.id, HOPEFUL if hopeful else USUAL)

    def _failed_attempts(self) -> int | None:
        """A launched client counts none, so it stays at a first attempt that the manifest makes capable."""
        starts_capable = self.manifest.routing.attempts[:1] == (Tier.CAPABLE,)
        if self.caller.failures is None and self.caller.client and starts_capable and not self.side:
            return 0
        return self.caller.failures

    def _situation(self, sizes: dict[str, int]) -> Situation:
        engines = []
        for engine in self.engines:
            failure = self.failures.get(engine.id)
            if isinstance(failure, ContextOverflow):
                # The engine's own word counts for more than any estimate.
                engine = replace(engine, context=min(engine.context, failure.limit))
                needed = max(failure.tokens, engine.context + 1)
                sizes[engine.id] = needed - reply_room(self.request, engine.context)
            elif failure:
                engine = replace(engine, down=str(failure))
            engines.append(engine)
        return Situation(
            request=self.request,
            engines=tuple(engines),
            prompt_tokens=sizes,
            policy=self.policy,
            memory=self.memory,
            current=self.current,
            current_since=self.conversation.engine_since,
            override=self.override,
            tier=self.caller.tier,
            failed_attempts=self._failed_attempts(),
            records=self.records,
            classifier=self.classifier,
        )

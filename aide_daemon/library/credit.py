"""Which engine earns which outcome, read from a conversation's traffic. No I/O and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xxhash import xxh3_64_hexdigest

from aide_daemon.conversation.messages import Message, Speaker
from aide_daemon.library.events import Outcome, Result
from aide_daemon.library.evidence import Evidence
from aide_daemon.routing.observation import Observation
from aide_daemon.routing.phases import Phase, Role
from aide_daemon.routing.situation import Policy
from aide_daemon.routing.tool_results import observe

# How agents that never give a reply without a command say that they are done.
FINISHING_TOOLS = frozenset({"submit", "finish", "attempt_completion"})
FINISHING_COMMAND = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@dataclass(frozen=True)
class Attempt:
    """One reply."""

    phase: Phase
    engine: str
    model: str
    role: Role | None
    escalated: bool
    task: str  # a key of the user's message
    position: int  # the reply's index in the history
    duration_ms: float
    restarts: bool = False  # the client asks again from the start, perhaps in other words


@dataclass(frozen=True)
class Work:
    """One engine's part in one task, which makes at most one sample."""

    sample: str
    attempt: Attempt  # the reply that made its first edit; until then, its latest
    duration_ms: float = 0.0
    evidence: Evidence = field(default_factory=Evidence)
    logged: bool = False
    logged_result: Result | None = None


@dataclass(frozen=True)
class Ledger:
    works: tuple[Work, ...] = ()  # the one that replied last comes last
    opening: int = 0  # the position of the task's first reply
    author: str | None = None  # the sample whose edits the next test run judges
    awaited: tuple[int, str] | None = None  # position and mark of the reply whose results are yet to come
    last_request: str = ""
    failure: str | None = None  # how the last test run failed, if it did
    hears_passes: bool = False  # some clients send a test run only when it fails

    @property
    def has_news(self) -> bool:
        """Whether the next reply may settle a result."""
        return any(map(self._has_news, self.works))

    def observed(self, messages: Sequence[Message], policy: Policy) -> "Ledger":
        """Takes in the results of the reply that was last served, once, however the history was rewritten."""
        request = f"{len(messages)} {messages[-1].digest}" if messages else ""
        ledger = replace(self, last_request=request)
        if self.awaited is None or request == self.last_request:
            return ledger
        replies = (i for i in reversed(range(len(messages))) if messages[i].speaker is Speaker.ASSISTANT)
        position = next(replies, None)
        if position is None or (position != self.awaited[0] and _mark(messages[position]) != self.awaited[1]):
            return ledger
        ledger = replace(
            ledger, awaited=None, hears_passes=self.hears_passes or bool(messages[position].calls)
        )
        for observation in observe(messages, policy, position):
            ledger = ledger._after(observation)
        return ledger

    def served(self, attempt: Attempt, reply: Message, now: float) -> "Credited":
        if attempt.restarts and self.works:
            attempt = replace(attempt, task=self.works[-1].attempt.task)
        ledger, outcomes = self._next_task(attempt, now) if self._ends_with(attempt) else (self, [])
        same = (attempt.task, attempt.engine, attempt.model)
        work = next(
            (w for w in ledger.works if (w.attempt.task, w.attempt.engine, w.attempt.model) == same),
            Work(xxh3_64_hexdigest(repr((same, now)).encode()), attempt),
        )
        work = replace(
            work,
            attempt=work.attempt if work.evidence.edited or attempt.restarts else attempt,
            duration_ms=work.duration_ms + attempt.duration_ms,
        )
        others = tuple(other for other in ledger.works if other.sample != work.sample)
        ledger = replace(ledger, works=(*others, work), awaited=(attempt.position, _mark(reply)))
        due = [w for w in ledger.works if ledger._is_settled(w, reply)]
        ledger, settled = ledger._log(due, now)
        return ledger, outcomes + settled

    def reported(
        self, result: Result, now: float, diff: str | None = None, workspace: str | None = None
    ) -> "Credited":
        """The operator's word, which replaces what the tests said. It always gives an event."""
        if not self.works:
            return self, [Outcome(None, None, result, 0, 0, None, "", now, diff=diff, workspace=workspace)]
        work = self.works[-1]
        seen = result is Result.FAIL and work.evidence.result is Result.FAIL and self.awaited is None
        penalty = work.evidence.penalty + (result is not Result.PASS and not seen)
        evidence = replace(work.evidence, result=result, penalty=penalty)
        work = replace(work, evidence=evidence, logged=True, logged_result=result)
        ledger = replace(self._with(work), author=None, awaited=None, hears_passes=True)
        ledger, earlier = ledger._log([w for w in ledger.works if ledger._has_news(w)], now)
        return ledger, [*earlier, _outcome(work, result, now, diff, workspace)]

    def _after(self, observation: Observation) -> "Ledger":
        ledger = self
        if observation.wrote:
            work = self.works[-1]
            evidence = work.evidence if work.evidence.edited else replace(work.evidence, before=self.failure)
            work = replace(work, evidence=evidence.after_edit(observation))
            ledger = replace(ledger._with(work), author=work.sample)
        if observation.command and not observation.failed:
            ledger = replace(ledger, hears_passes=True)
        if observation.tests_passed is not None:
            if author := ledger._author():
                ledger = ledger._with(replace(author, evidence=author.evidence.after_run(observation)))
            ledger = replace(
                ledger,
                failure=None if observation.tests_passed else observation.summary,
                hears_passes=ledger.hears_passes or observation.tests_passed,
            )
        return ledger

    def _ends_with(self, attempt: Attempt) -> bool:
        """Whether this reply opens another task, or the same one run again from its start."""
        if not self.works or attempt.task != self.works[-1].attempt.task:
            return True
        is_rerun = attempt.position == self.opening and not attempt.restarts
        return is_rerun and any(work.logged_result for work in self.works)

    def _next_task(self, attempt: Attempt, now: float) -> "Credited":
        ledger, outcomes = self._log([w for w in self.works if not w.logged or self._has_news(w)], now)
        # "Now run the tests" is a task of its own, and still judges the edits of the one before.
        author = ledger._author()
        untested = author and not author.logged_result and author.attempt.task == self.works[-1].attempt.task
        kept = (author,) if author and untested and author.attempt.task != attempt.task else ()
        return replace(ledger, works=kept, opening=attempt.position), outcomes

    def _is_settled(self, work: Work, reply: Message) -> bool:
        if not self._has_news(work):
            return False
        if _finishes(reply):
            return True
        # Without tool calls, a code block is how a model edits or runs something, so more may follow.
        return not reply.calls and ("```" not in reply.text or work.evidence.result is Result.PASS)

    def _result(self, work: Work) -> Result | None:
        return work.evidence.result if self.hears_passes else None

    def _has_news(self, work: Work) -> bool:
        return self._result(work) not in (None, work.logged_result)

    def _log(self, works: Sequence[Work], now: float) -> "Credited":
        ledger = self
        for work in works:
            ledger = ledger._with(replace(work, logged=True, logged_result=self._result(work)))
        return ledger, [_outcome(work, self._result(work), now) for work in works]

    def _author(self) -> Work | None:
        return next((work for work in self.works if work.sample == self.author), None)

    def _with(self, work: Work) -> "Ledger":
        return replace(self, works=tuple(work if old.sample == work.sample else old for old in self.works))


Credited = tuple[Ledger, list[Outcome]]


def _outcome(
    work: Work, result: Result | None, now: float, diff: str | None = None, workspace: str | None = None
) -> Outcome:
    return Outcome(
        phase=work.attempt.phase,
        engine_id=work.attempt.engine,
        outcome=result,
        gate_penalty=work.evidence.penalty,
        duration_ms=round(work.duration_ms),
        role=work.attempt.role,
        model=work.attempt.model,
        time=now,
        sample=work.sample,
        escalated=work.attempt.escalated,
        diff=diff,
        workspace=workspace,
    )


def _mark(reply: Message) -> str:
    """Survives what clients do to a reply: reformatted arguments, trimmed text, an appended card."""
    known_by = " ".join(call.id for call in reply.calls) or reply.text.strip()[:200]
    return xxh3_64_hexdigest(known_by.encode())


def _finishes(reply: Message) -> bool:
    return FINISHING_COMMAND in reply.text or any(
        call.name in FINISHING_TOOLS or FINISHING_COMMAND in call.arguments for call in reply.calls
    )

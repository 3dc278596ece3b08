"""Telling which conversation a history belongs to, when clients append to it, rewrite it or send it again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from xxhash import xxh3_128_hexdigest

from aide_daemon.conversation.messages import Message, Speaker

MARKS_KEPT = 12
RETRY_SECONDS = 60
RECENT_MESSAGES = 40


def fingerprint(messages: Iterable[Message]) -> str:
    return _hash("".join([message.digest for message in messages]))


def reply_key(reply: Message) -> str:
    """The same for a reply and for its echo, in which clients respace text and arguments."""
    return _hash(" ".join(call.id for call in reply.calls) or "".join(reply.text.split()))


def first_line(text: str) -> str:
    """What is left of a message when a client has appended its reminders, or removed them."""
    return text.lstrip()[:200].partition("\n")[0].strip()


@dataclass(frozen=True)
class History:
    messages: tuple[Message, ...]

    @cached_property
    def prefixes(self) -> list[str]:
        """A key for each beginning of the history: `prefixes[n]` stands for the first n messages."""
        key = ""
        return [key, *[key := _hash(key + message.digest) for message in self.messages]]

    @cached_property
    def exchanges(self) -> list[str]:
        """Keys of the latest replies with what they answered, newest first. They outlive a rewrite."""
        recent = self.messages[-RECENT_MESSAGES:]
        pairs = pairwise(recent)
        return [_exchange(asked, reply) for asked, reply in pairs if reply.speaker is Speaker.ASSISTANT][::-1]

    @property
    def is_opening(self) -> bool:
        return all(message.speaker is not Speaker.ASSISTANT for message in self.messages)

    @property
    def system(self) -> str:
        first = self.messages[0]
        return first.digest if first.speaker is Speaker.SYSTEM else ""

    @property
    def opening(self) -> str:
        return next((m.digest for m in self.messages if m.speaker is not Speaker.SYSTEM), "")


@dataclass
class Mark:
    """One request of a conversation."""

    key: str
    length: int
    time: float
    phase: str
    engine: str | None = None
    replies: list[str] = field(default_factory=list)
    abandoned: bool = False  # an edit went back to before it

    def was_answered_by(self, history: History) -> bool:
        """Whether the history goes on with a reply that we gave to this request."""
        return (
            self.length < len(history.messages) and reply_key(history.messages[self.length]) in self.replies
        )


class Relation(Enum):
    CONTINUES = auto()
    REWINDS = auto()  # a turn after the mark was edited
    FORKS = auto()  # another conversation, the same up to the mark


@dataclass
class Trail:
    """Enough of a conversation to know it again."""

    marks: list[Mark] = field(default_factory=list)
    system: str = ""
    opening: str = ""
    exchange: str = ""
    excerpt: str = ""  # of the latest reply or summary, which a compacted history will quote
    delegated: list[str] = field(default_factory=list)  # arguments of the calls that are still out
    judged: bool = False  # an outcome was reported for the last request

    def keys(self) -> set[str]:
        return {mark.key for mark in self.marks} | ({self.exchange} - {""})

    def relate(self, history: History) -> tuple[Relation, Mark] | None:
        """How a history follows from the longest of our requests that it begins with."""
        count = len(history.messages)
        shared = [m for m in self.marks if m.length <= count and history.prefixes[m.length] == m.key]
        if not shared:
            return None
        mark = max(shared, key=lambda mark: mark.length)
        if mark is self.marks[-1]:
            return Relation.CONTINUES, mark
        # A request that was answered twice may have come from two conversations that open alike.
        is_edit = len(mark.replies) == 1 and (mark.length == count or mark.was_answered_by(history))
        return Relation.REWINDS if is_edit and not mark.abandoned else Relation.FORKS, mark

    def is_retry(self, now: float) -> bool:
        """Whether the last request, sent again, is the same attempt and not the same question asked anew."""
        last = self.marks[-1]
        return not self.judged and (not last.replies or now - last.time < RETRY_SECONDS)

    def has_subagent(self, history: History) -> bool:
        """Whether a history that comes under our id is a subagent's: it has a life of its own."""
        if not self.marks or history.opening == self.opening or self.exchange in history.exchanges:
            return False
        if self.system and history.system and self.system != history.system:
            return True
        briefs = [first_line(m.text) for m in history.messages[:4] if m.speaker is Speaker.USER]
        return any(len(brief) > 20 and brief[:60] in call for brief in briefs for call in self.delegated)

    def rewound(self, to: Mark) -> "Trail":
        marks = [replace(mark, abandoned=True) if mark.length > to.length else mark for mark in self.marks]
        return replace(self, marks=marks)

    def asked(self, history: History, phase: str, now: float) -> Mark:
        key = history.prefixes[-1]
        mark = next((mark for mark in self.marks if mark.key == key), None)
        mark = mark or Mark(key, len(history.messages), now, phase)
        mark.time, mark.phase, mark.abandoned = now, phase, False
        self.marks = [*(other for other in self.marks if other is not mark), mark][-MARKS_KEPT:]
        self.system, self.opening, self.judged = history.system, history.opening, False
        return mark

    def answered(self, mark: Mark, asked: Message, reply: Message, engine: str) -> None:
        mark.engine = engine
        mark.replies = [*mark.replies[-3:], reply_key(reply)]
        self.exchange = _exchange(asked, reply)
        self.delegated = [call.arguments[:2000] for call in reply.calls]
        self.quote(reply)

    def quote(self, reply: Message) -> None:
        longest = max(reply.text.splitlines(), key=len, default="").strip()
        if len(longest) >= 24:
            self.excerpt = longest[:160]

    def is_quoted_in(self, messages: Sequence[Message]) -> bool:
        return bool(self.excerpt) and any(self.excerpt in message.text for message in messages)


def _exchange(asked: Message, reply: Message) -> str:
    # A tool's result has no words of its own, and every agent says "Done."
    question = result.call_id if (result := asked.result) else first_line(asked.text)
    return _hash(question + reply_key(reply))


def _hash(text: str) -> str:
    return xxh3_128_hexdigest(text.encode())

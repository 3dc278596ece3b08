"""What an engine reads after it has taken a conversation over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from aide_daemon.conversation.identity import fingerprint
from aide_daemon.conversation.messages import Block, Message, Speaker, Text
from aide_daemon.handoff.bundle import Bundle
from aide_daemon.handoff.recap import ATTACHMENT, plan_reply
from aide_daemon.routing.turns import task_start, typed_turns

SHORT_MESSAGE = 600  # bytes


@dataclass(frozen=True)
class Handoff:
    """Frozen at the switch, so that every later prompt begins alike and the prefix cache holds."""

    bundle: Bundle
    anchor: int  # index of the user's message that the bundle is put before
    basis: str  # fingerprint of the messages that the bundle was made from
    length: int  # and their number
    abridged: bool  # the bundle stands in for the turns before the anchor
    plan_task: str

    @classmethod
    def at(cls, messages: Sequence[Message], bundle: Bundle, abridged: bool, plan_task: str) -> "Handoff":
        return cls(bundle, task_start(messages), _basis(messages), len(messages), abridged, plan_task)

    def describes(self, messages: Sequence[Message]) -> bool:
        """A bundle goes only with the history that it was made from, so it can never reach another."""
        return _basis(messages[: self.length]) == self.basis

    def apply(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        earlier, rest = messages[: self.anchor], messages[self.anchor :]
        if self.abridged:
            earlier = abridge(earlier, self.plan_task)
        notes = Message.of(Speaker.USER, self.bundle.text)
        if rest[0].speaker is Speaker.SYSTEM:
            return (*earlier, rest[0], notes, *rest[1:])
        return (*earlier[:-1], *_merged([*earlier[-1:], notes, rest[0]]), *rest[1:])


@lru_cache(maxsize=4)
def abridge(earlier: tuple[Message, ...], plan_task: str) -> tuple[Message, ...]:
    """System prompts, the user's short messages and attachments, the latest plan and the previous reply."""
    typed = dict(typed_turns(earlier))
    replies = [index for index, m in enumerate(earlier) if m.speaker is Speaker.ASSISTANT and m.text]
    verbatim = {plan_reply(earlier, plan_task), *replies[-1:]}
    kept: list[Message] = []
    for index, message in enumerate(earlier):
        if message.speaker is Speaker.SYSTEM or (index in typed and message.size <= SHORT_MESSAGE):
            kept.append(message)
        elif index in verbatim:
            # Without its calls, whose results are gone.
            kept.append(Message.of(Speaker.ASSISTANT, message.text))
        elif message.speaker is Speaker.USER and (blocks := _attachments(message, index in typed)):
            kept.append(Message(Speaker.USER, blocks))
    first = next((i for i, message in enumerate(kept) if message.speaker is not Speaker.SYSTEM), None)
    if first is not None and kept[first].speaker is Speaker.ASSISTANT:
        # Many templates refuse a history that the assistant opens.
        kept.insert(first, Message.of(Speaker.USER, "(A long request, summed up in the notes below.)"))
    return tuple(_merged(kept))


def _attachments(message: Message, typed: bool) -> tuple[Block, ...]:
    # In a message that the client wrote, only a named block is a file; the others are command output.
    files = [Text(found[0]) for found in ATTACHMENT.finditer(message.text) if typed or found[1]]
    return (*files, *message.images)


def _merged(messages: Sequence[Message]) -> list[Message]:
    """Joins neighbours of one speaker, since many templates insist that speakers alternate."""
    joined: list[Message] = []
    for speaker, group in groupby(messages, key=lambda message: message.speaker):
        run = list(group)
        if len(run) == 1 or speaker in (Speaker.SYSTEM, Speaker.TOOL):
            joined += run
        else:
            joined.append(Message(speaker, tuple(block for message in run for block in message.blocks)))
    return joined


def _basis(messages: Sequence[Message]) -> str:
    # Clients put the date and the state of the workspace in their system prompt.
    system = _SYSTEM.speaker
    return fingerprint([_SYSTEM if message.speaker is system else message for message in messages])


_SYSTEM = Message(Speaker.SYSTEM, ())

"""Gates inside a coding client: the card goes out as reply text, and comes back with the user's answer."""

import re
from dataclasses import dataclass, replace

from aide_daemon.conversation.messages import GO_ON, Block, Message, Speaker, Text, ToolCall
from aide_daemon.handoff.gates import Answer, Gate
from aide_daemon.routing.phases import Phase

_ANSWERS = {"approve": Answer.APPROVE, "always": Answer.APPROVE, "stay": Answer.STAY, "reject": Answer.REJECT}
_WORDS = "|".join([*_ANSWERS, *Phase])
# A blank line after it stays, since that is how a reminder that the client appended is known.
_COMMAND = re.compile(
    rf"""\s*["'`]?aide\s*:\s*({_WORDS})\b["'`.,:!]*(?:[ \t]*(?=\n\n\s*\S)|\s*)""", re.IGNORECASE
)
_CARD = re.compile(r"\s*^.*\[APPROVE HANDOFF\].*\s+.*\(gate (\w+)\)\s*\Z", re.MULTILINE)
_QUOTED = re.compile(
    rf"^.*\[APPROVE HANDOFF\].*\s+.*\(gate \w+\)\s*|^.{{0,12}}{_COMMAND.pattern}$\n*",
    re.MULTILINE | re.IGNORECASE,
)
_LONGEST_CARD = 4000


def card_text(gate: Gate) -> str:
    cost = "" if gate.seconds is None else f"The switch takes about {max(1, round(gate.seconds))} s. "
    return f'{gate.text}\n{cost}Reply "aide: approve", "aide: always" or "aide: stay". (gate {gate.id})'


@dataclass(frozen=True)
class Reading:
    """A history without our cards and their answers, and what those said."""

    messages: tuple[Message, ...]
    shown: frozenset[str] = frozenset()  # gates whose card the user has seen
    answer: Answer | None = None
    always: bool = False
    phase: Phase | None = None  # holds until the user's next message


def read_cards(messages: tuple[Message, ...]) -> Reading:
    kept: list[Message] = []
    shown: set[str] = set()
    word, phase, held = "", None, False
    assistant, user = Speaker.ASSISTANT, Speaker.USER  # Python 3.11 is slow to look up an enum's member
    for message in messages:
        if message.speaker is assistant:
            message, gate = _without_card(message)
            word, held = "", gate is not None and not message.blocks
            if gate:
                shown.add(gate)
            if held:
                continue
        elif message.speaker is user:
            message, word = _without_command(message)
            if word not in _ANSWERS:
                phase = Phase(word) if word else None
            if held and kept and kept[-1].speaker is Speaker.USER:
                # The card was the whole reply, so its answer runs the message that it held.
                message = Message(Speaker.USER, kept.pop().blocks + message.blocks)
            elif word and not message.blocks:
                if held and kept:
                    continue
                message = GO_ON
        kept.append(message)
    return Reading(tuple(kept) or (GO_ON,), frozenset(shown), _ANSWERS.get(word), word == "always", phase)


def without_quoted_cards(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """A side request quotes the history as text, where a card could end up as a commit's subject."""
    last = messages[-1]
    if "[APPROVE HANDOFF]" not in last.text:
        return messages
    return (*messages[:-1], Message.of(last.speaker, _QUOTED.sub("", last.text)))


def _without_card(reply: Message) -> tuple[Message, str | None]:
    if not reply.blocks or isinstance(reply.blocks[-1], ToolCall):
        return reply, None  # most of an agent's replies, and no card goes with a call
    for index, block in enumerate(reply.blocks):
        if isinstance(block, Text) and "(gate " in block.text[-40:]:
            start = max(0, len(block.text) - _LONGEST_CARD)
            if found := _CARD.search(block.text, start):
                return _with_text(reply, index, block.text[: found.start()]), found[1]
    return reply, None


def _without_command(message: Message) -> tuple[Message, str]:
    # Some clients put blocks of their own before the one that the user typed.
    for index, block in enumerate(message.blocks):
        if isinstance(block, Text) and (found := _COMMAND.match(block.text)):
            return _with_text(message, index, block.text[found.end() :]), found[1].lower()
    return message, ""


def _with_text(message: Message, index: int, text: str) -> Message:
    middle: tuple[Block, ...] = (Text(text),) if text else ()
    return replace(message, blocks=message.blocks[:index] + middle + message.blocks[index + 1 :])

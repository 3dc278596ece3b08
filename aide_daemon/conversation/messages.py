"""Messages as typed blocks."""

from dataclasses import dataclass, field
from enum import StrEnum

from xxhash import xxh3_128


class Speaker(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str


@dataclass(frozen=True, slots=True)
class Image:
    url: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON text, as the model wrote it


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool | None = None  # None where the client does not say


Block = Text | Thinking | Image | ToolCall | ToolResult

# What an image costs in a prompt, in bytes of text, whatever its file size.
IMAGE_SIZE = 3000


@dataclass(frozen=True, slots=True)
class Message:
    """A TOOL message holds one ToolResult, and may add text or images after it."""

    speaker: Speaker
    blocks: tuple[Block, ...]
    digest: str = field(init=False, repr=False, compare=False)
    size: int = field(init=False, repr=False, compare=False)  # bytes that a model would read
    images: tuple[Image, ...] = field(init=False, repr=False, compare=False)
    encoded: bytes = field(default=b"", init=False, repr=False, compare=False)  # once it went to an engine

    def __post_init__(self) -> None:
        digest, size = xxh3_128(self.speaker.encode()), 0
        for block in self.blocks:
            label, content = _spell(block)
            data = content.encode()
            size += IMAGE_SIZE if isinstance(block, Image) else len(data)
            # Clients drop thinking from older turns, and it is still the same message.
            if not isinstance(block, Thinking):
                digest.update(f"\0{label}\0{len(data)}\0".encode())
                digest.update(data)
        object.__setattr__(self, "digest", digest.hexdigest())
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "images", tuple(block for block in self.blocks if isinstance(block, Image)))

    def __hash__(self) -> int:
        return hash(self.digest)

    @classmethod
    def of(cls, speaker: Speaker, text: str) -> "Message":
        return cls(speaker, (Text(text),))

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def thinking(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Thinking))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.blocks if isinstance(block, ToolCall))

    @property
    def result(self) -> ToolResult | None:
        return next((block for block in self.blocks if isinstance(block, ToolResult)), None)


def _spell(block: Block) -> tuple[str, str]:
    match block:
        case Text() | Thinking():
            return "text", block.text
        case Image():
            return "image", block.url
        case ToolCall():
            return f"call {block.id}", block.name + block.arguments
        case ToolResult():
            return f"result {block.call_id} {bool(block.is_error)}", block.text


# Stands in for a message that held nothing but the answer to a gate. It starts no new task.
GO_ON = Message.of(Speaker.USER, "Go on with the task.")


def without_begun_reply(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """A last message of the assistant's is the beginning of the reply, and not yet part of the history."""
    return messages[:-1] if len(messages) > 1 and messages[-1].speaker is Speaker.ASSISTANT else messages

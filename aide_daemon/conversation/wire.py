"""What the wire formats share: the limits on a request, and decoding with errors that name the field."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from secrets import token_hex
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw
from xxhash import xxh3_128_digest

from aide_daemon.conversation.memo import ENTRY_OVERHEAD, Memo
from aide_daemon.conversation.messages import Block, Image, Message, Text, ToolResult
from aide_daemon.conversation.request import ChatRequest, JsonObject, Tool
from aide_daemon.errors import BadRequest, TooLarge

MAX_VALUES = 1_000_000  # of JSON in one body: decoded, each takes up to 100 times its bytes
MAX_MESSAGES = 50_000
MAX_PARTS = 2_000  # content blocks or tool calls in one message
MAX_TOOLS = 1_000
MAX_STOPS = 64
MAX_NESTING = 64  # of a JSON schema, or of a tool's input

MALFORMED = "malformed_arguments"  # holds what a model wrote, where arguments must be an object

Name = Annotated[str, Meta(min_length=1, max_length=256)]
ModelName = Annotated[str, Meta(max_length=1000)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Temperature = Annotated[float, Meta(ge=0, le=2)]
Stops = Annotated[list[Annotated[str, Meta(max_length=1000)]], Meta(max_length=MAX_STOPS)]
RawMessages = Annotated[list[Raw], Meta(min_length=1, max_length=MAX_MESSAGES)]
RawTools = Annotated[list[Raw], Meta(max_length=MAX_TOOLS)]
FEW_PARTS = Meta(max_length=MAX_PARTS)

Shape = TypeVar("Shape")
Parsed = TypeVar("Parsed")

_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
# A message that went to an engine keeps its encoding, which is as much again.
_parsed: Memo[Any] = Memo(budget=32 << 20)
_joined: Memo[tuple[Sequence[Message], Message]] = Memo(budget=16 << 20)


def decode_body(data: bytes, decoder: "msgspec.json.Decoder[Shape]") -> Shape:
    if len(data) > MAX_VALUES and _separators(data) > MAX_VALUES and _values(data) > MAX_VALUES:
        raise TooLarge(f"The request body has more than {MAX_VALUES:,} JSON values.")
    return decode(data, decoder)


def _separators(data: bytes) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def _values(data: bytes) -> int:
    """Counted without decoding: one for each separator outside a string, and at least one for two strings."""
    pieces = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES + 4)
    return max(len(pieces) // 4, sum(map(_separators, pieces[::2])))


def decode(data: bytes | Raw, decoder: "msgspec.json.Decoder[Shape]", where: str = "") -> Shape:
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_mended(data))
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        field = (where + path.rpartition("`$")[2].rstrip("`")).lstrip(".")
        raise BadRequest(f"{field or 'The request body'}: {problem[:300]}.") from None
    except ValueError as error:
        raise BadRequest(f"{where or 'The request body'} is not valid UTF-8 JSON: {error}.") from None
    except RecursionError:
        raise _too_deep(where or "The request body") from None


def _mended(data: bytes | Raw) -> bytes:
    """JavaScript clients that shorten tool output can cut an emoji in half, and resend that for ever."""
    text = json.dumps(json.loads(str(data, "utf-8-sig")), ensure_ascii=False, allow_nan=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def as_json(body: object) -> bytes:
    """Bytes as they are, and anything else as the JSON that it would have been sent as."""
    try:
        return body if isinstance(body, bytes) else msgspec.json.encode(body)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRequest(f"The request body is not JSON: {error}.") from None


def parse_each(
    items: Sequence[Raw], decoder: "msgspec.json.Decoder[Shape]", parse: Callable[[Shape], Parsed], field: str
) -> list[Parsed]:
    known = _parsed.recent(map(xxh3_128_digest, items, repeat(id(parse))))
    return [found or parse_one(items[at], decoder, parse, field, at) for at, found in enumerate(known)]


def parse_one(
    item: Raw,
    decoder: "msgspec.json.Decoder[Shape]",
    parse: Callable[[Shape], Parsed],
    field: str,
    position: int | None = None,
) -> Parsed:
    """What was seen before, byte for byte, gives the very same object and is not decoded again."""
    key = xxh3_128_digest(item, id(parse))  # the seed keeps each parser's results apart
    known: Parsed | None = _parsed.get(key)
    if known is not None:
        return known
    where = field if position is None else f"{field}[{position}]"
    shape = decode(item, decoder, where)
    try:
        parsed = parse(shape)
    except BadRequest as error:
        raise BadRequest(f"{where}: {error}") from None
    _parsed.put(key, parsed, len(item))
    return parsed


def joined(messages: Sequence[Message]) -> Message:
    """One speaker's messages as one. The same objects again cost next to nothing."""
    if len(messages) == 1:
        return messages[0]
    key = id(messages[-1])
    entry = _joined.get(key)
    if not entry or entry[0] != messages:
        whole = Message(messages[0].speaker, tuple(block for message in messages for block in message.blocks))
        size = whole.size + sum(len(image.url) for image in whole.images) + ENTRY_OVERHEAD * len(messages)
        entry = _joined.put(key, (messages, whole), size)
    return entry[1]


def shallow(value: Shape, field: str) -> Shape:
    """Free-form JSON, once it is known to be within the nesting limit."""
    level: list[object] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [
            inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep(field)


def as_object(arguments: str) -> JsonObject | None:
    """None for a call's arguments that are unfinished, or something other than a JSON object."""
    try:
        return shallow(msgspec.json.decode(arguments, type=JsonObject), "arguments")
    except (ValueError, RecursionError, BadRequest):
        return None


def _too_deep(field: str) -> BadRequest:
    return BadRequest(f"{field} is nested more than {MAX_NESTING} levels deep.")


def schema(value: JsonObject | None, field: str) -> JsonObject:
    return shallow(value, field) if value else {"type": "object", "properties": {}}


def output_schema(kind: str, given: JsonObject | None, field: str) -> JsonObject | None:
    """From OpenAI's three kinds of format: text, json_object and json_schema."""
    if kind == "json_schema" and given is None:
        raise BadRequest(f"{field} has no schema.")
    return None if kind == "text" else shallow(given, field) or {"type": "object"}


def refuse_unsupported(body: object, neutral_values: Mapping[str, Sequence[object]]) -> None:
    """A field that would change the reply, and that no engine is told of, must not pass silently."""
    for field, neutral in neutral_values.items():
        if (value := getattr(body, field)) is not None and value not in neutral:
            allowed = f", or set it to {as_json(neutral[0]).decode()}" if neutral else ""
            raise BadRequest(f"{field} is not supported. Leave it out{allowed}.")


def inline_image(url: str) -> Image:
    # An engine would fetch any other address.
    if not url.startswith("data:image/"):
        raise BadRequest("An image must be sent inline, as a data:image/... URL. Nothing is downloaded.")
    return Image(url)


def result_blocks(call_id: str, content: Sequence[Text | Image], is_error: bool | None) -> list[Block]:
    text = "\n".join(block.text for block in content if isinstance(block, Text))
    return [ToolResult(call_id, text, is_error), *(block for block in content if isinstance(block, Image))]


def system_text(parts: Iterable[str]) -> tuple[Text, ...]:
    """Without Claude Code's billing line, which changes on each turn and would defeat the prefix cache."""
    return tuple(Text(text) for part in parts if (text := _BILLING_LINE.sub("", part)))


def only_allowed(tools: Iterable[Tool], names: Iterable[str]) -> tuple[Tool, ...]:
    """For OpenAI's `allowed_tools`: an engine is offered those alone."""
    by_name, allowed = {tool.name: tool for tool in tools}, set(names)
    if unknown := allowed - by_name.keys():
        raise _not_a_tool(min(unknown))
    return tuple(tool for name, tool in by_name.items() if name in allowed)


def _not_a_tool(name: str) -> BadRequest:
    return BadRequest(f"tool_choice names {name!r}, which is not among the tools.")


def checked(request: ChatRequest) -> ChatRequest:
    """The rules that span fields."""
    names = {tool.name for tool in request.tools}
    choice = request.tool_choice
    if len(request.tools) > MAX_TOOLS:
        raise BadRequest(f"tools: there are more than {MAX_TOOLS}.")
    if len(names) < len(request.tools):
        raise BadRequest("tools: two tools have the same name.")
    if choice.name is not None and choice.name not in names:
        raise _not_a_tool(choice.name)
    if choice.mode == "required" and not names:
        raise BadRequest("tool_choice requires a call, but there are no tools that an engine can call.")
    if len(request.messages) > MAX_MESSAGES:
        raise BadRequest(f"messages: there are more than {MAX_MESSAGES}, counting each tool result as one.")
    return request


def new_id(prefix: str) -> str:
    return prefix + token_hex(12)


def sse(data: object, event: str | None = None) -> bytes:
    return (f"event: {event}\n".encode() if event else b"") + b"data: " + msgspec.json.encode(data) + b"\n\n"

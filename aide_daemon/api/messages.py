"""Anthropic Messages requests."""

from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal

from msgspec import Raw, Struct, json

from aide_daemon.api.exchange import Exchange
from aide_daemon.api.messages_stream import MessageWriter
from aide_daemon.conversation import wire
from aide_daemon.conversation.messages import (
    Block,
    Image,
    Message,
    Speaker,
    Text,
    Thinking,
    ToolCall,
)
from aide_daemon.conversation.request import ChatRequest, JsonObject, Sampling, Tool, ToolChoice
from aide_daemon.errors import BadRequest

UNSUPPORTED: dict[str, tuple[object, ...]] = {"container": (), "mcp_servers": ([],)}
CHOICES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "any": "required",
    "tool": "required",
}
REMINDER = ("<system-reminder>", "</system-reminder>")


class TextBlock(Struct, tag="text"):
    text: str


class Source(Struct):
    type: str
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: str | Annotated[list[TextBlock], wire.FEW_PARTS] = ""


class ImageBlock(Struct, tag="image"):
    source: Source


class DocumentBlock(Struct, tag="document"):
    source: Source
    title: str | None = None
    context: str | None = None


class SearchResult(Struct, tag="search_result"):
    source: str
    title: str
    content: Annotated[list[TextBlock], wire.FEW_PARTS]


class ToolReference(Struct, tag="tool_reference"):
    tool_name: str


class ThinkingBlock(Struct, tag="thinking"):
    thinking: str


class RedactedThinking(Struct, tag="redacted_thinking"):
    pass


class ToolUse(Struct, tag="tool_use"):
    id: str
    name: wire.Name
    input: JsonObject


Content = TextBlock | ImageBlock | DocumentBlock | SearchResult | ToolReference


class ResultBlock(Struct, tag="tool_result"):
    tool_use_id: str
    content: str | Annotated[list[Content], wire.FEW_PARTS] | None = None
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None


WireBlock = Content | ThinkingBlock | RedactedThinking | ToolUse | ResultBlock


class WireMessage(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | Annotated[list[WireBlock], wire.FEW_PARTS]


class WireTool(Struct):
    name: wire.Name
    description: str | None = None
    input_schema: JsonObject | None = None


class WireChoice(Struct):
    type: Literal["auto", "none", "any", "tool"]
    name: wire.Name | None = None
    disable_parallel_tool_use: bool = False


class ThinkingConfig(Struct):
    type: str


class OutputFormat(Struct):
    type: Literal["json_schema"]
    schema: JsonObject


class OutputConfig(Struct):
    effort: wire.Name | None = None
    format: OutputFormat | None = None


class Body(Struct):
    messages: wire.RawMessages
    model: wire.ModelName | None = None
    system: Raw = Raw(b"null")
    stream: bool | None = None
    tools: wire.RawTools | None = None
    tool_choice: WireChoice | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None  # its place in the beta
    max_tokens: wire.Count | None = None
    temperature: wire.Temperature | None = None
    top_p: wire.Fraction | None = None
    top_k: wire.Count | None = None
    stop_sequences: wire.Stops | None = None
    container: Any = None
    mcp_servers: Any = None


_BODY, _MESSAGE, _TOOL = json.Decoder(Body), json.Decoder(WireMessage), json.Decoder(WireTool)
_SYSTEM = json.Decoder(str | Annotated[list[TextBlock], wire.FEW_PARTS] | None)


def read(data: bytes) -> Exchange:
    body = wire.decode_body(data, _BODY)
    wire.refuse_unsupported(body, UNSUPPORTED)
    system = wire.parse_one(body.system, _SYSTEM, _system, "system")
    turns = wire.parse_each(body.messages, _MESSAGE, _messages, "messages")
    choice = body.tool_choice or WireChoice("auto")
    if choice.type == "tool" and choice.name is None:
        raise BadRequest("tool_choice.name is missing.")
    output = body.output_config or OutputConfig()
    output_format = output.format or body.output_format
    thinks = not (body.thinking and body.thinking.type == "disabled")
    request = ChatRequest(
        messages=(*system, *chain.from_iterable(turns)),
        model=body.model or "aide",
        tools=tuple(wire.parse_each(body.tools or (), _TOOL, _tool, "tools")),
        tool_choice=ToolChoice(
            CHOICES[choice.type],
            choice.name if choice.type == "tool" else None,
            not choice.disable_parallel_tool_use,
        ),
        sampling=Sampling(
            max_tokens=body.max_tokens,
            temperature=body.temperature,
            top_p=body.top_p,
            top_k=body.top_k,
            stop=tuple(filter(None, body.stop_sequences or ())),
            reasoning_effort=output.effort if thinks else "none",
        ),
        output_schema=wire.schema(output_format.schema, "output_config.format") if output_format else None,
        stream=bool(body.stream),
    )
    return Exchange(wire.checked(request), partial(MessageWriter, thinks))


def _tool(tool: WireTool) -> Tool:
    if tool.input_schema is None:
        raise BadRequest(
            f"{tool.name!r} has no input_schema. Tools that Anthropic defines are not supported."
        )
    return Tool(tool.name, tool.description or "", wire.schema(tool.input_schema, "input_schema"))


def _system(system: str | list[TextBlock] | None) -> tuple[Message, ...]:
    blocks = wire.system_text(_texts(system))
    return (Message(Speaker.SYSTEM, blocks),) if blocks else ()


def _messages(message: WireMessage) -> tuple[Message, ...]:
    """Each tool result becomes a message of its own, ahead of whatever the user wrote beside it."""
    given = [TextBlock(message.content)] if isinstance(message.content, str) else message.content
    results: list[list[Block]] = []
    blocks: list[Block] = []
    for block in given:
        match block, message.role:
            case ResultBlock() as result, "user":
                results.append(_result(result))
            case ToolUse(id, name, input), "assistant":
                blocks.append(ToolCall(id, name, json.encode(wire.shallow(input, "input")).decode()))
            case ThinkingBlock(thinking), "assistant":
                blocks.append(Thinking(thinking))
            case (RedactedThinking(), _) | (TextBlock(""), _):
                pass
            case content, _ if isinstance(content, Content):
                blocks.append(_content(content))
            case _:
                kind = block.__struct_config__.tag
                raise BadRequest(f"A {kind} block does not belong in a message with the role {message.role}.")
    if not results:
        return (Message(Speaker(message.role), tuple(blocks)),)
    # The client wrote these. In a message of their own they would look like a person starting a new task.
    results[-1] += [block for block in blocks if _is_reminder(block)]
    said = tuple(block for block in blocks if not _is_reminder(block))
    tool_messages = tuple(Message(Speaker.TOOL, tuple(result)) for result in results)
    return (*tool_messages, Message(Speaker.USER, said)) if said else tool_messages


def _is_reminder(block: Block) -> bool:
    text = block.text.strip() if isinstance(block, Text) else ""
    return text.startswith(REMINDER[0]) and text.endswith(REMINDER[1])


def _result(result: ResultBlock) -> list[Block]:
    given = [TextBlock(result.content)] if isinstance(result.content, str) else result.content or []
    is_error = result.status == "failed" if result.status else result.is_error
    return wire.result_blocks(result.tool_use_id, [_content(block) for block in given], is_error)


def _content(block: Content) -> Text | Image:
    match block:
        case TextBlock(text) | ToolReference(text):
            return Text(text)
        case ImageBlock(source):
            inline = source.type == "base64"
            return wire.inline_image(
                f"data:{source.media_type};base64,{source.data}" if inline else source.url
            )
        case DocumentBlock(source, title, context):
            if source.type not in ("text", "content"):
                raise BadRequest("Only plain-text documents are supported. Send the document's text.")
            return _lines(title, context, source.data, *_texts(source.content))
        case SearchResult(address, title, content):
            return _lines(title, address, *_texts(content))


def _texts(content: str | list[TextBlock] | None) -> list[str]:
    return [content] if isinstance(content, str) else [block.text for block in content or ()]


def _lines(*lines: str | None) -> Text:
    return Text("\n".join(filter(None, lines)))

"""OpenAI Responses requests. Nothing is stored for a later request to refer to: each brings its history."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Raw, Struct, json

from aide_daemon.api.exchange import Exchange
from aide_daemon.api.responses_stream import ResponseWriter
from aide_daemon.api.responses_tools import INPUT, flat_name, read_tools
from aide_daemon.conversation import wire
from aide_daemon.conversation.messages import Block, Image, Message, Speaker, Text, Thinking, ToolCall
from aide_daemon.conversation.request import ChatRequest, JsonObject, Sampling, ToolChoice
from aide_daemon.errors import BadRequest

UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "previous_response_id": (),
    "conversation": (),
    "prompt": (),
    "background": (False,),
    "top_logprobs": (0,),
    "context_management": ([],),
    "moderation": (),
}


class Content(Struct):
    type: Literal[
        "input_text", "output_text", "summary_text", "reasoning_text", "text", "refusal", "input_image"
    ]
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None


Contents = Annotated[list[Content], wire.FEW_PARTS]


class Item(Struct):
    """One shape for every type, since a message may leave its type out."""

    type: wire.Name = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | Contents | None = None
    summary: Contents | None = None
    call_id: str | None = None
    namespace: wire.Name | None = None
    name: wire.Name | None = None
    arguments: str | None = None
    input: str | None = None
    output: str | Contents | None = None

    def require(self, field: str) -> Any:
        if (value := getattr(self, field)) is None:
            raise BadRequest(f"{field} is missing.")
        return value


class FunctionChoice(Struct, tag="function"):
    name: wire.Name
    namespace: wire.Name | None = None


class CustomChoice(FunctionChoice, tag="custom"):
    pass


class AllowedChoice(Struct, tag="allowed_tools"):
    mode: Literal["auto", "required"]
    tools: list[FunctionChoice | CustomChoice]


class TextFormat(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: JsonObject | None = None


class TextConfig(Struct):
    format: TextFormat | None = None


class Reasoning(Struct):
    effort: wire.Name | None = None


class Body(Struct):
    input: str | wire.RawMessages
    instructions: Raw = Raw(b"null")
    model: wire.ModelName | None = None
    stream: bool | None = None
    tools: wire.RawTools | None = None
    tool_choice: (
        Literal["auto", "none", "required"] | FunctionChoice | CustomChoice | AllowedChoice | None
    ) = None
    parallel_tool_calls: bool | None = None
    text: TextConfig | None = None
    reasoning: Reasoning | None = None
    max_output_tokens: wire.Count | None = None
    temperature: wire.Temperature | None = None
    top_p: wire.Fraction | None = None
    include: list[str] | None = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None
    top_logprobs: Any = None
    context_management: Any = None
    moderation: Any = None


_BODY, _ITEM, _INSTRUCTIONS = json.Decoder(Body), json.Decoder(Item), json.Decoder(str | None)


def read(data: bytes) -> Exchange:
    body = wire.decode_body(data, _BODY)
    wire.refuse_unsupported(body, UNSUPPORTED)
    if "message.output_text.logprobs" in (body.include or ()):
        raise BadRequest("include: logprobs are not supported.")
    system = wire.parse_one(body.instructions, _INSTRUCTIONS, _instructions, "instructions")
    if isinstance(body.input, str):
        items = [Message.of(Speaker.USER, body.input)]
    else:
        items = wire.parse_each(body.input, _ITEM, _item, "input")
    offers, ignored_tools = read_tools(body.tools or [])
    tools, parallel = tuple(offer.tool for offer in offers), body.parallel_tool_calls is not False
    match body.tool_choice:
        case FunctionChoice(name, namespace):
            choice = ToolChoice("required", flat_name(namespace, name), parallel)
        case AllowedChoice(mode, allowed):
            choice = ToolChoice(mode, None, parallel)
            tools = wire.only_allowed(tools, (flat_name(named.namespace, named.name) for named in allowed))
        case given:
            choice = ToolChoice(given or "auto", None, parallel)
    wanted = (body.text and body.text.format) or TextFormat()
    request = ChatRequest(
        messages=(*system, *_turns(items)),
        model=body.model or "aide",
        tools=tools,
        tool_choice=choice,
        sampling=Sampling(
            max_tokens=body.max_output_tokens,
            temperature=body.temperature,
            top_p=body.top_p,
            reasoning_effort=body.reasoning.effort if body.reasoning else None,
        ),
        output_schema=wire.output_schema(wanted.type, wanted.schema, "text.format"),
        stream=bool(body.stream),
    )
    return Exchange(wire.checked(request), partial(ResponseWriter, request, offers), ignored_tools)


def _turns(items: Iterable[Message]) -> list[Message]:
    """A reply's reasoning, text and calls arrive as separate items, and an engine needs one message."""
    turns: list[Message] = []
    reply: list[Message] = []
    assistant = Speaker.ASSISTANT  # Python 3.11 is slow to look up an enum's member
    for item in items:
        if item.speaker is assistant:
            reply.append(item)
        elif reply:
            turns += wire.joined(reply), item
            reply = []
        else:
            turns.append(item)
    return [*turns, wire.joined(reply)] if reply else turns


def _instructions(text: str | None) -> tuple[Message, ...]:
    return (Message.of(Speaker.SYSTEM, text),) if text else ()


def _item(item: Item) -> Message:
    blocks: Iterable[Block]
    match item.type:
        case "message":
            role = item.require("role")
            speaker = Speaker.SYSTEM if role == "developer" else Speaker(role)
            return Message(speaker, tuple(_content(item.require("content"))))
        case "reasoning":
            texts = _content(item.content or item.summary or [])
            blocks = (Thinking(block.text) for block in texts if isinstance(block, Text))
            return Message(Speaker.ASSISTANT, tuple(blocks))
        case "web_search_call":
            # In a session that began at OpenAI. It holds no results: those are in the reply after it.
            return Message(Speaker.ASSISTANT, ())
        case "function_call":
            return _call(item, item.require("arguments") or "{}")
        case "custom_tool_call":
            return _call(item, json.encode({INPUT: item.require("input")}).decode())
        case "function_call_output" | "custom_tool_call_output":
            blocks = wire.result_blocks(item.require("call_id"), _content(item.require("output")), None)
            return Message(Speaker.TOOL, tuple(blocks))
    raise BadRequest(f"Items of type {item.type!r} are not supported: only messages and tool calls.")


def _call(item: Item, arguments: str) -> Message:
    name = flat_name(item.namespace, item.require("name"))
    return Message(Speaker.ASSISTANT, (ToolCall(item.require("call_id"), name, arguments),))


def _content(content: str | list[Content]) -> list[Text | Image]:
    blocks: list[Text | Image] = []
    for part in [Content("text", content)] if isinstance(content, str) else content:
        if part.type == "input_image":
            blocks.append(wire.inline_image(part.image_url or ""))
        elif part.text is None and part.refusal is None:
            raise BadRequest(f"A part of type {part.type} has no text.")
        elif text := part.text or part.refusal:
            blocks.append(Text(text))
    return blocks

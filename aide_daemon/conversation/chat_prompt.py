"""Chat Completions requests, written to engines."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import takewhile

from msgspec import json

from aide_daemon.conversation import wire
from aide_daemon.conversation.messages import (
    Image,
    Message,
    Speaker,
    Text,
)
from aide_daemon.conversation.request import ChatRequest, JsonObject, Sampling, Tool

# This format has no `is_error`, so the model is told in words.
FAILED = "[The tool call failed.]\n"


def render_messages(messages: Iterable[Message]) -> list[JsonObject]:
    return [render_message(message) for message in messages]


def render_message(message: Message) -> JsonObject:
    rendered: JsonObject = {"role": message.speaker.value}
    content = [block for block in message.blocks if isinstance(block, Text | Image)]
    if result := message.result:
        rendered["tool_call_id"] = result.call_id
        unmarked = result.is_error and not result.text.startswith(FAILED)
        content.insert(0, Text(FAILED + result.text if unmarked else result.text))
    if message.images:
        rendered["content"] = [
            {"type": "image_url", "image_url": {"url": block.url}}
            if isinstance(block, Image)
            else {"type": "text", "text": block.text}
            for block in content
        ]
    else:
        rendered["content"] = "\n".join(block.text for block in content if isinstance(block, Text))
    if thinking := message.thinking:
        rendered["reasoning_content"] = thinking
    if calls := message.calls:
        rendered["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return rendered


def render_tools(tools: Iterable[Tool]) -> list[JsonObject]:
    return [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        }
        for tool in tools
    ]


def render_request(request: ChatRequest, model: str, stream: bool) -> bytes:
    body: JsonObject = {"model": model, "stream": stream}
    if stream:
        body["stream_options"] = {"include_usage": True}
    for field in fields(Sampling):
        if (value := getattr(request.sampling, field.name)) not in (None, ()):
            body[field.name] = value
    if request.tools:
        choice = request.tool_choice
        # llama-server cannot be told which tool to call, but it can be offered only that one.
        body["tools"] = render_tools(tool for tool in request.tools if choice.name in (None, tool.name))
        body["tool_choice"] = choice.mode
        body["parallel_tool_calls"] = choice.parallel
    if request.output_schema is not None:
        output = {"name": "reply", "schema": request.output_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": output}
    if request.prediction:
        body["prediction"] = {"type": "content", "content": request.prediction}
    # Joining copies a long history once, where the encoder would copy it as its buffer grows.
    parts = _encode_history(request.messages)
    parts[0] = json.encode(body)[:-1] + b',"messages":[' + parts[0]
    parts[-1] += b"]}"
    return b",".join(parts)


def _encode_history(messages: Sequence[Message]) -> list[bytes]:
    """Many chat templates take one system message, at the start, and raise on any other."""
    opening = list(takewhile(lambda message: message.speaker is Speaker.SYSTEM, messages))
    system = [json.encode(render_message(wire.joined(opening)))] if opening else []
    return system + [message.encoded or _encode_later(message) for message in messages[len(opening) :]]


def _encode_later(message: Message) -> bytes:
    rendered = render_message(message)
    if message.speaker is Speaker.SYSTEM:
        rendered["role"] = "user"
    for function in (call["function"] for call in rendered.get("tool_calls", ())):
        # llama-server fails on every history that holds a call which was cut short.
        if wire.as_object(function["arguments"]) is None:
            function["arguments"] = json.encode({wire.MALFORMED: function["arguments"]}).decode()
    object.__setattr__(message, "encoded", json.encode(rendered))
    return message.encoded

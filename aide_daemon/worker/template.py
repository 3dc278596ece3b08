"""The model's own chat template, run in a sandbox, and conversations bent to what it accepts."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from aide_daemon.conversation.chat_prompt import render_messages, render_tools
from aide_daemon.conversation.request import ChatRequest, JsonObject, Tool
from aide_daemon.conversation.tool_formats import ToolFormat, tool_format
from aide_daemon.conversation.wire import as_object
from aide_daemon.errors import BadRequest, EngineFailed

# For a model file that has no template, as in llama.cpp.
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

TOOLS_PROMPT = """These tools are available:
{tools}

To use one, write its name and arguments as JSON between these tags:
<tool_call>
{{"name": "the tool's name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>
Its result comes back in the next message. When no tool is needed, just answer."""


class _GenerationTag(Extension):
    """`{% generation %}` marks replies for training, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatTemplate:
    def __init__(self, source: str, bos: str, eos: str, defuse: Callable[[str], str]) -> None:
        self.source = source
        self.tool_format = tool_format(source)
        self._defuse = defuse
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
        )
        environment.filters["tojson"] = _to_json
        # A date that moved would change every cached prompt at midnight.
        today = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
        names = {
            "bos_token": bos,
            "eos_token": eos,
            "raise_exception": _raise,
            "strftime_now": today.strftime,
        }
        try:
            self._template = environment.from_string(source, names)
            self._run([_message("user", "Hello")])
        except (TemplateError, BadRequest) as error:
            raise EngineFailed(
                f'The model\'s chat template does not work here: {error} Try runtime = "llama-server".'
            ) from None
        self._shows_calls = self._keeps_calls()
        self._takes_system = self._keeps("system", "user")
        self._takes_later_system = self._keeps("user", "assistant", "system", "user")

    def render(self, request: ChatRequest) -> str:
        """A last message of the assistant's is left open, to be continued."""
        if any(message.images for message in request.messages):
            raise BadRequest("This engine cannot see images. Send text only, or attach an engine that can.")
        tools = offered_tools(request)
        if tools and self.tool_format is ToolFormat.OTHER:
            raise BadRequest(
                "The embedded worker cannot read this model's tool calls. "
                'Install llama-server, and give the engine runtime = "llama-server".'
            )
        messages = [_with_parsed_arguments(message) for message in render_messages(request.messages)]
        messages, declared = self._defused(messages), self._defused(render_tools(tools))
        begun = ""
        if len(messages) > 1 and messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]:
            begun = messages.pop()["content"]
        if self.tool_format in (ToolFormat.PROMPTED, ToolFormat.OTHER):
            messages, declared = _spell_out_tools(messages, declared), []
        elif not self._shows_calls:
            messages = _spell_out_tools(messages, [])
        messages = self._place_system(messages)
        options: JsonObject = {"tools": declared} if declared else {}
        options["enable_thinking"] = request.sampling.reasoning_effort != "none"
        if effort := request.sampling.reasoning_effort:
            options["reasoning_effort"] = self._defuse(effort)
        try:
            return self._run(messages, **options) + begun
        except BadRequest:
            return self._run(_alternating(messages), **options) + begun

    def _run(self, messages: list[JsonObject], **options: object) -> str:
        try:
            return self._template.render(messages=messages, add_generation_prompt=True, **options)
        except Exception as error:  # the template is a stranger's program, and may raise anything
            raise BadRequest(f"The model's chat template refused the messages: {error}.") from None

    def _keeps(self, *roles: str) -> bool:
        """Whether messages with these roles all reach the prompt, in order."""
        texts = [f"probe-{number}" for number in range(len(roles))]
        try:
            prompt = self._run(list(map(_message, roles, texts)))
        except BadRequest:
            return False
        places = [prompt.find(text) for text in texts]
        return places == sorted(places) and places[0] >= 0

    def _keeps_calls(self) -> bool:
        """Some templates declare tools, and then drop the calls that were made."""
        call = {"id": "a" * 9, "type": "function", "function": {"name": "probe_call", "arguments": {}}}
        calling = _message("assistant", "") | {"tool_calls": [call]}
        try:
            return "probe_call" in self._run([_message("user", "a"), calling, _message("tool", "b")])
        except BadRequest:
            return True  # it looks at them, at least

    def _place_system(self, messages: list[JsonObject]) -> list[JsonObject]:
        placed: list[JsonObject] = []
        for message in messages:
            if message["role"] != "system":
                placed.append(message)
            elif len(placed) == 1 and placed[0]["role"] == "system":
                placed[0] = _joined(placed[0], message)
            elif self._takes_later_system if placed else self._takes_system:
                placed.append(message)
            else:
                placed.append(message | {"role": "user"})
        return placed

    def _defused(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._defuse(value)
        if isinstance(value, dict):
            return {self._defuse(key): self._defused(item) for key, item in value.items()}
        return [self._defused(item) for item in value] if isinstance(value, list) else value


def offered_tools(request: ChatRequest) -> tuple[Tool, ...]:
    return () if request.tool_choice.mode == "none" else request.tools


def _with_parsed_arguments(message: JsonObject) -> JsonObject:
    for call in message.get("tool_calls", ()):
        text = call["function"]["arguments"]
        arguments = as_object(text)
        call["function"]["arguments"] = {"arguments": text} if arguments is None else arguments
    return message


def _spell_out_tools(messages: list[JsonObject], tools: list[JsonObject]) -> list[JsonObject]:
    """Tools, calls and results as plain text, for a template that would drop them."""
    spelled: list[JsonObject] = []
    previous_role = None
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "tool":
            result = _message("user", f"<tool_response>\n{content}\n</tool_response>")
            spelled.append(_joined(spelled.pop(), result) if previous_role == "tool" else result)
        elif calls := message.get("tool_calls"):
            texts = [f"<tool_call>\n{_to_json(call['function'])}\n</tool_call>" for call in calls]
            spelled.append(_message(role, "\n".join(filter(None, [content, *texts]))))
        else:
            spelled.append(message)
        previous_role = role
    if tools:
        listing = "\n".join(_to_json(tool["function"]) for tool in tools)
        after_system = int(spelled[0]["role"] == "system")
        spelled.insert(after_system, _message("system", TOOLS_PROMPT.format(tools=listing)))
    return spelled


def _alternating(messages: list[JsonObject]) -> list[JsonObject]:
    """For templates that insist on user, assistant, user."""
    strict: list[JsonObject] = []
    for message in messages:
        previous = strict[-1]["role"] if strict else "system"
        if (previous, message["role"]) in (("user", "user"), ("tool", "user"), ("assistant", "assistant")):
            strict[-1] = _joined(strict[-1], message)
            continue
        if (previous, message["role"]) == ("system", "assistant"):
            strict.append(_message("user", ""))
        strict.append(message)
    return strict


def _joined(first: JsonObject, second: JsonObject) -> JsonObject:
    joined = second | first | {"content": f"{first['content']}\n\n{second['content']}"}
    if "tool_calls" in first:
        joined["tool_calls"] = first["tool_calls"] + second.get("tool_calls", [])
    return joined


def _message(role: str, content: str) -> JsonObject:
    return {"role": role, "content": content}


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter escapes HTML and sorts keys, which no model was trained on.
    # `ensure_ascii` is never obeyed: it would spell out the mark that defuses a control token.
    return json.dumps(value, ensure_ascii=False, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)

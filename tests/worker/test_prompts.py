import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aide_daemon.conversation.messages import Image, Message, Speaker, ToolCall, ToolResult
from aide_daemon.conversation.request import ChatRequest, Tool, ToolChoice
from aide_daemon.conversation.tool_formats import ToolFormat, tool_format
from aide_daemon.errors import BadRequest, EngineFailed
from aide_daemon.pool.pull import ensure_model
from aide_daemon.worker.native import Model
from aide_daemon.worker.template import CHATML, ChatTemplate
from aide_daemon.worker.vocabulary import Vocabulary
from tests.worker.tiny import ID, Worker, ask, write_model


def with_tools(call):
    return (
        "{% for tool in tools %}{{ tool | tojson }}{% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for c in m.tool_calls %}" + call + "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    )


HERMES = with_tools(
    '<tool_call>{"name": "{{ c.function.name }}", '
    '"arguments": {{ c.function.arguments | tojson }}}</tool_call>'
)
CODER = with_tools(
    "<tool_call><function={{ c.function.name }}>{% for key, value in c.function.arguments | items %}"
    "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>"
)
DROPS_CALLS = '{# <tool_call>"arguments" #}' + with_tools("")
OTHER = with_tools("[CALL]{{ c.function.name }}")
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
)
SYSTEM_FIRST = (
    "{% for m in messages %}{% if m.role == 'system' and not loop.first %}{{ raise_exception('too late') }}"
    "{% endif %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
)

PARAMETERS = {
    "type": "object",
    "properties": {"unit": {"type": "string", "enum": ["km", "mi"]}, "exact": {"type": "boolean"}},
    "required": ["unit", "exact"],
}
TOOLS = (
    Tool("measure", "Gives a <distance>.", PARAMETERS),
    Tool("wait", "", {"type": "object", "properties": {}}),
)
END_EARLY = {ID["<|im_end|>"]: 100.0}


def after_a_call(text):
    messages = (
        Message.of(Speaker.SYSTEM, text),
        Message.of(Speaker.USER, text),
        Message(Speaker.ASSISTANT, (ToolCall("1", "measure", json.dumps({text: [text]})),)),
        Message(Speaker.TOOL, (ToolResult("1", text),)),
    )
    return ChatRequest(messages, tools=(Tool("measure", text, PARAMETERS),))


def render(source, request):
    return ChatTemplate(source, "<s>", "</s>", str).render(request)


def said(*turns):
    return ChatRequest(tuple(Message.of(Speaker(role), text) for role, text in turns))


@pytest.mark.parametrize(
    ("source", "expected"),
    [(None, "prompted"), (CHATML, "prompted"), (HERMES, "hermes"), (CODER, "qwen-coder"), (OTHER, "other")],
)
def test_a_template_tells_its_tool_format(source, expected):
    assert tool_format(source) is ToolFormat(expected)


@pytest.mark.parametrize(
    "source", [CHATML, HERMES, CODER, DROPS_CALLS], ids=["prompted", "hermes", "coder", "drops"]
)
def test_tools_calls_and_results_all_reach_the_prompt(source):
    prompt = render(source, after_a_call("<é>"))
    assert prompt.count("<é>") == 6
    assert '"enum": ["km", "mi"]' in prompt


def test_other_families_and_images_are_refused():
    with pytest.raises(BadRequest, match='runtime = "llama-server"'):
        render(OTHER, after_a_call("x"))
    assert "tool_response" in render(OTHER, replace(after_a_call("x"), tools=()))
    with pytest.raises(BadRequest, match="cannot see images"):
        render(CHATML, ChatRequest((Message(Speaker.USER, (Image("data:,"),)),)))


def test_messages_are_bent_to_what_a_template_accepts():
    request = said(("system", "a"), ("system", "b"), ("user", "c"), ("system", "d"), ("user", "e"))
    assert render(SYSTEM_FIRST, request) == "[system:a\n\nb][user:c][user:d][user:e]"
    assert render(STRICT, request) == "[user:a\n\nb\n\nc\n\nd\n\ne]"
    assert render(STRICT, said(("assistant", "a"), ("user", "b"))) == "[user:][assistant:a][user:b]"


def test_a_last_message_of_the_assistant_is_continued():
    assert render(CHATML, said(("user", "a"), ("assistant", "Sure,"))).endswith(
        "<|im_start|>assistant\nSure,"
    )


@pytest.mark.parametrize("source", ["{% if %}", "{{ messages.__class__.__mro__ }}", "{{ messages.pop() }}"])
def test_a_broken_or_prying_template_fails_at_load(source):
    with pytest.raises(EngineFailed, match="chat template does not work"):
        render(source, said(("user", "a")))


@pytest.fixture(scope="module")
def hermes_worker(tmp_path_factory):
    return Worker(
        write_model(tmp_path_factory.mktemp("hermes") / "model.gguf", template=HERMES), context=8192
    )


SPELLINGS = [
    "<|im_end|>",
    "<|im_start|>",
    "<s>",
    "</s>",
    "<tool_call>",
    "</tool_call>",
    "<",
    "|>",
    " ",
    "a\n",
]


@given(st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=8).map("".join))
def test_content_never_becomes_a_control_token(hermes_worker, text):
    def special(content):
        prompt = hermes_worker.prompts.prepare(after_a_call(content)).prompt
        return [token for token in prompt if token <= ID["</tool_call>"]]

    assert special(text) == special("plain")


@given(st.lists(st.one_of(st.sampled_from([*SPELLINGS, "ab " * 900, "z" * 3000]), st.text()), max_size=5))
def test_text_survives_tokenizing(hermes_worker, parts):
    vocabulary, text = hermes_worker.prompts.vocabulary, "".join(parts).replace("▁", "")
    assert b"".join(vocabulary.pieces[token] for token in vocabulary.encode_text(text)) == text.encode()


@pytest.mark.parametrize(
    "source", [CHATML, HERMES, CODER, DROPS_CALLS], ids=["prompted", "hermes", "coder", "drops"]
)
@pytest.mark.parametrize(
    "choice", [ToolChoice("required"), ToolChoice("required", "measure", parallel=False)]
)
def test_even_a_random_model_makes_a_valid_call_when_it_must(tmp_path, source, choice):
    worker = Worker(write_model(tmp_path / "model.gguf", template=source))
    for seed in range(3):
        request = ask("How far?", max_tokens=300, temperature=1, seed=seed, logit_bias=END_EARLY)
        answer = worker.answer(replace(request, tools=TOOLS, tool_choice=choice))
        (call,) = answer.message.calls
        arguments = json.loads(call.arguments)
        assert (answer.finish.reason, answer.message.text) == ("tool_calls", "")
        if call.name == "wait":
            assert (arguments, choice.name) == ({}, None)
        else:
            assert arguments in [
                {"unit": unit, "exact": exact} for unit in ("km", "mi") for exact in (True, False)
            ]


def test_a_model_without_tools_may_answer_freely_but_a_call_it_begins_is_valid(llama):
    worker = Worker(llama)
    free = worker.answer(replace(ask("How far?"), tools=TOOLS))
    assert (len(free.message.text), free.message.calls) == (24, ())
    request = ask("How far?", max_tokens=150, logit_bias={ID["<tool_call>"]: 100.0})
    called = worker.answer(replace(request, tools=TOOLS, tool_choice=ToolChoice(parallel=False)))
    assert [call.name in ("measure", "wait") for call in called.message.calls] == [True]
    refused = worker.answer(replace(request, tools=TOOLS, tool_choice=ToolChoice("none")))
    assert refused.message.calls == ()


def test_output_fits_its_schema_and_forced_text_is_drafted(llama):
    request = replace(
        ask("Units?", max_tokens=100), output_schema=PARAMETERS | {"additionalProperties": False}
    )
    answer = Worker(llama).answer(request)
    assert (set(json.loads(answer.message.text)), answer.finish.reason) == ({"unit", "exact"}, "stop")
    assert answer.tokens == Worker(llama, drafting=False).answer(request).tokens
    assert answer.timings.draft_n_accepted > 10


def test_a_model_thinks_before_a_schema_binds_it(tmp_path):
    thinker = CHATML + "{# </think> #}<think>\n"
    worker = Worker(write_model(tmp_path / "model.gguf", template=thinker))
    request = ask("Yes?", max_tokens=500, logit_bias={ID["</think>"]: 10.0})
    message = worker.answer(replace(request, output_schema={"type": "boolean"})).message
    assert message.thinking.isalpha()
    assert message.text in ("true", "false")


@pytest.mark.parametrize(
    "schema", [{"type": "nonsense"}, {"$ref": "#/missing"}, {"type": "string", "pattern": "("}]
)
def test_a_schema_that_cannot_be_enforced_is_refused(llama, schema):
    with pytest.raises(BadRequest, match="cannot be enforced"):
        Worker(llama).start(replace(ask("hi"), output_schema=schema))


@pytest.mark.real
def test_cutting_a_long_text_changes_none_of_its_real_tokens():
    model = Model(ensure_model("smollm2-135m"))
    text = "".join(f"def step_{n}(x):\n    return x + {n}  # naïve 日本\n\n\n" for n in range(400))
    assert Vocabulary(model, "").encode_text(text) == model.tokenize(text)


@pytest.mark.real
def test_a_real_model_without_tools_calls_one():
    request = ask("How far is Paris, in km?", max_tokens=80)
    choice = ToolChoice("required", "measure", parallel=False)
    answer = Worker(ensure_model("smollm2-135m")).answer(replace(request, tools=TOOLS, tool_choice=choice))
    assert [set(json.loads(call.arguments)) for call in answer.message.calls] == [{"unit", "exact"}]

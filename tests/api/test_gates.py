"""What a client sees of a gate on the wire."""

import asyncio

import pytest

from aide_daemon.api import inference
from aide_daemon.errors import ContextOverflow
from aide_daemon.turn import checkpoint
from tests.api.samples import CHAT, MESSAGES, RESPONSES
from tests.harness import Chat, assistant, user
from tests.scripted import Reply

CODE = "Write a function that adds two numbers."
MORE = "Now write one that subtracts them."


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
@pytest.mark.parametrize("asked", ["Plan the design of a calculator.", MORE], ids=["handoff", "fallback"])
async def test_a_held_stream_is_sent_nothing_so_that_it_can_get_its_409(duo, small, monkeypatch, path, asked):
    served = await duo("[handoff]\nwait = 0.3")
    first = await served.chat(CODE, conversation="mine")
    small.respond = lambda body: Reply(status=500)
    history = [user(CODE), assistant(first.text), user(asked)]
    keep_alive = inference._Stream._keep_alive
    monkeypatch.setattr(inference, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(inference._Stream, "_keep_alive", inference._Stream._keep_alive_later)
    body = {"messages": history, "input": history, "stream": True}
    asking = asyncio.create_task(
        served.request("POST", path, json=body, headers={"X-Aide-Conversation": "mine"})
    )
    while not (await served.gates() or asking.done()):
        await asyncio.sleep(0.01)
    monkeypatch.setattr(inference._Stream, "_keep_alive", keep_alive)  # impatient from the gate on
    answer = await asking
    assert (answer.status, answer.body["error"]["code"]) == (409, "approval_required")
    assert answer.headers["X-Should-Retry"] == "false"


@pytest.mark.parametrize(("word", "status"), [("stay", 400), ("approve", 200)])
async def test_an_overflow_that_only_the_engine_finds_is_asked_about_once(duo, small, word, status):
    chat = Chat(await duo(), headers={"X-Aide-Interactive": "1"})
    await chat.say(CODE)
    small.respond = lambda body: Reply(str(ContextOverflow(9000, 8192)), status=400)
    assert "small cannot go on" in (await chat.say(MORE)).text
    answer = await chat.say(f"aide: {word}")
    assert answer.status == status
    assert ("maximum context length" if word == "stay" else "reply from big") in str(answer.body)


async def test_the_reminder_that_aider_appends_to_an_answer_is_not_the_users_words(duo, small):
    chat = Chat(await duo(), headers={"X-Aide-Interactive": "1"})
    await chat.say("Plan the design of a calculator.")
    assert (await chat.say(CODE))["Card"]
    reminder = "\n\nTo suggest changes to a file you MUST return it whole. Use this *file listing* format."
    answer = await chat.say(f"aide: approve{reminder}")
    assert (answer["Phase"], answer["Engine"], answer["Card"]) == ("CODE", "small", None)
    assert small.requests[0]["messages"][-1]["content"].endswith(reminder)


async def test_a_gate_reaches_the_desktop_once_however_often_the_request_is_retried(duo, monkeypatch):
    notices = []
    monkeypatch.setattr(checkpoint, "notify", notices.append)
    served = await duo("[handoff]\nnotify = true\nwait = 0")
    history = [CODE, (await served.chat(CODE)).message, "Plan the design of a calculator."]
    assert [(await served.chat(*history)).status for _ in range(3)] == [409] * 3
    assert notices == [gate["text"] for gate in await served.gates()]


async def test_a_history_that_is_cut_at_a_switch_parts_no_result_from_its_call(duo, big, small):
    chat = Chat(await duo('[handoff]\napproval = "auto"\nhistory = "bundle"'))
    for engine, asked in ((big, "Plan the design of a calculator."), (small, CODE)):
        engine.play(Reply("Reading.", calls=[("read", {"path": "a.py"}), ("read", {"path": "b.py"})]))
        calls = (await chat.say(asked)).message["tool_calls"]
        await chat.say(*({"role": "tool", "tool_call_id": call["id"], "content": "x = 1"} for call in calls))
    sent = small.requests[-1]["messages"]
    called = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert called == answered == [call["id"] for call in calls]

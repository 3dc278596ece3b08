import asyncio
import json
from dataclasses import replace

import pytest

from aide_daemon.turn.job import Job
from tests.harness import Chat, assistant, system, user
from tests.scripted import Reply

PLAN = "Plan the design of a rate limiter. Never use threads."
CODE = "Implement the token bucket in limiter.py"
TEST = "Add pytest unit tests for the bucket"
THE_PLAN = "# Approach\nSome musing.\n1. Token bucket\n2. Refill lazily\nShould bursts be allowed?"
THE_CODE = "limiter.py\n```python\nclass Bucket: ...\n```"
AUTO = '[handoff]\napproval = "auto"\n'


def prompt_of(engine, index=-1):
    return "\n".join(str(message.get("content")) for message in engine.requests[index]["messages"])


def bundle_of(engine, index=-1):
    _, marker, rest = prompt_of(engine, index).partition("Handoff notes on the work so far: ")
    return json.JSONDecoder().raw_decode(rest)[0] if marker else None


async def test_a_conversation_goes_plan_code_test_with_a_bundle_at_each_switch(duo, big, small):
    chat = Chat(await duo(AUTO))
    big.play(THE_PLAN)
    small.play(THE_CODE)
    answers = [await chat.say(text) for text in (PLAN, CODE, TEST)]

    assert [(a["Phase"], a["Engine"], a["Handoff"], a.body["model"]) for a in answers] == [
        ("PLAN", "big", "none", "big"),
        ("CODE", "small", "switched", "small"),
        ("TEST", "big", "switched", "big"),
    ]
    assert len({answer["Conversation"] for answer in answers}) == 1
    shared = {
        "intent": PLAN,
        "planSummary": ["Approach", "Token bucket", "Refill lazily"],
        "gateResults": [],
        "openQuestions": ["Should bursts be allowed?"],
    }
    assert bundle_of(big, 0) is None
    assert bundle_of(small) == {**shared, "phase": "CODE", "filesTouched": []}
    assert bundle_of(big) == {**shared, "phase": "TEST", "filesTouched": ["limiter.py"]}


async def test_the_current_engine_works_on_until_the_gate_is_approved(duo):
    served = await duo()
    chat = Chat(served)
    await chat.say(PLAN)
    pending = await chat.say(CODE)
    assert (pending["Engine"], pending["Handoff"], pending.text) == ("big", "pending", "reply from big")

    gate = await served.answer("approve")
    assert gate["text"] == (
        "PLAN complete on big. CODE next on small (50 t/s estimated). [APPROVE HANDOFF] [STAY ON big]"
    )
    assert (gate["id"], gate["conversation"]) == (pending["Gate"], pending["Conversation"])
    assert [(await chat.say("go on"))[name] for name in ("Handoff", "Engine")] == ["switched", "small"]


async def test_stay_holds_for_the_phase_and_no_longer(duo):
    served = await duo()
    chat = Chat(served)
    await chat.say(PLAN)
    await chat.say(CODE)
    await served.answer("stay")
    stayed = await chat.say("Implement the refill function too")
    assert (stayed["Engine"], stayed["Handoff"], await served.gates()) == ("big", "none", [])

    await chat.say(PLAN)
    assert (await chat.say(CODE))["Handoff"] == "pending"


async def test_an_unanswered_gate_expires_with_its_phase(duo):
    served = await duo()
    chat = Chat(served)
    await chat.say(PLAN)
    gate = (await chat.say(CODE))["Gate"]
    await chat.say(TEST)
    assert await served.gates() == []
    late = await served.request(
        "POST", f"/api/gates/{gate}", json={"answer": "approve"}, headers={"X-Api-Key": served.token}
    )
    assert late.status == 404


async def test_a_plan_waits_for_the_more_capable_engine_and_retries_share_the_gate(duo, small):
    served = await duo("[handoff]\nwait = 0\n")
    chat = Chat(served)
    await chat.say(CODE)
    refusals = [await chat.say(PLAN) for _ in range(3)]
    (gate,) = await served.gates()
    for refusal in refusals:
        assert (refusal.status, refusal.body["error"]["code"]) == (409, "approval_required")
        assert f"aide-daemon approve {gate['id']}" in refusal.body["error"]["message"]
    assert len(small.requests) == 1

    await served.answer("approve")
    assert (await chat.say(PLAN))["Engine"] == "big"


@pytest.mark.parametrize(("answer", "engine"), [("approve", "big"), ("stay", "small")])
async def test_an_answer_releases_a_held_request(duo, answer, engine):
    served = await duo()
    chat = Chat(served)
    await chat.say(CODE)
    async with served.events() as next_event:
        held = asyncio.create_task(chat.say(PLAN))
        await next_event("gate")
    await served.answer(answer)
    assert (await held)["Engine"] == engine


@pytest.mark.parametrize(
    "options", [{"model": "aide-auto"}, {"model": "aide-code"}, {"headers": {"X-Aide-Phase": "code"}}]
)
async def test_a_request_can_approve_its_own_switch(duo, options):
    chat = Chat(await duo())
    await chat.say(PLAN)
    assert (await chat.say(CODE, **options))["Handoff"] == "switched"


async def test_a_standing_approval_covers_that_kind_of_switch_until_it_is_revoked(duo):
    served = await duo()

    async def handoff(name):
        chat = Chat(served, conversation=name)
        await chat.say(PLAN)
        return (await chat.say(CODE))["Handoff"]

    assert await handoff("first") == "pending"
    await served.answer("approve", always=True)
    await served.restart()
    assert await handoff("second") == "switched"
    await served.api("DELETE", "/api/approvals")
    assert await handoff("third") == "pending"


async def test_a_switch_is_announced_with_the_open_documents(duo):
    served = await duo(AUTO)
    chat = Chat(served)
    await chat.say(f"src/app.py\n```python\nx = 1\n```\n{PLAN}")
    async with served.events() as next_event:
        await chat.say(CODE)
        switch = await next_event("switch")
    assert (switch["source"], switch["target"], switch["documents"]) == ("big", "small", ["src/app.py"])
    assert "[APPROVE HANDOFF]" in switch["card"]


async def test_gates_and_bundles_outlive_a_kill(duo, small):
    served = await duo(child=True)
    chat = Chat(served)
    await chat.say(PLAN)
    gate = (await chat.say(CODE))["Gate"]
    await served.restart()
    assert (await served.answer("approve"))["id"] == gate
    await chat.say("go on")
    await served.restart()
    assert (await chat.say("go on"))["Engine"] == "small"
    before, after = (request["messages"] for request in small.requests)
    assert bundle_of(small) and after[: len(before)] == before


@pytest.mark.parametrize(("mode", "reads_all"), [("full", True), ("auto", True), ("bundle", False)])
async def test_the_history_mode_decides_what_the_next_engine_reads(duo, big, small, mode, reads_all):
    chat = Chat(await duo(f'{AUTO}history = "{mode}"\n'), system("Be brief."))
    big.play(THE_PLAN, "A digression.", "The previous reply.")
    await chat.say(PLAN)
    await chat.say("Background. " + "lorem ipsum " * 100 + "\nnotes.txt\n```\nattached\n```", model="big")
    await chat.say("thanks")
    await chat.say(CODE)
    await chat.say("go on")

    prompt = prompt_of(small, 0)
    for always in ("Be brief.", PLAN, THE_PLAN, "```\nattached\n```", "The previous reply.", CODE):
        assert always in prompt
    assert ("A digression." in prompt) == (prompt.count("lorem") > 50) == reads_all
    first, second = (request["messages"] for request in small.requests)
    assert second[: len(first)] == first


async def test_auto_abridges_a_history_that_does_not_fit(duo, big, small):
    small.context = 2048
    chat = Chat(await duo(AUTO))
    big.play("filler " * 2000, THE_PLAN)
    await chat.say("Review the architecture notes for me", model="big")
    await chat.say(PLAN)
    assert (await chat.say(CODE))["Engine"] == "small"
    assert "filler" not in prompt_of(small)


@pytest.mark.parametrize(
    ("words", "speed", "is_abridged"),
    [(2500, 350, True), (2500, 2000, False), (900, 200, False), (900, 50, True)],
)
async def test_auto_abridges_what_is_slow_to_read_and_a_long_history_sooner(
    duo, big, small, monkeypatch, words, speed, is_abridged
):
    abridges = Job.abridges
    monkeypatch.setattr(
        Job, "abridges", lambda job, engine: abridges(job, replace(engine, prefill_per_second=speed))
    )
    chat = Chat(await duo(AUTO))
    big.play("filler " * words, THE_PLAN)
    await chat.say("Review the architecture notes for me", model="big")
    await chat.say(PLAN)
    assert (await chat.say(CODE))["Engine"] == "small"
    assert ("filler" not in prompt_of(small)) is is_abridged


async def test_a_conversation_that_outgrows_its_engine_moves_whole_and_with_no_bundle(duo, big, small):
    small.context = 1024
    chat = Chat(await duo(AUTO))
    small.play("filler " * 1000)
    await chat.say(CODE)
    answer = await chat.say("go on")
    assert (answer["Engine"], answer["Handoff"]) == ("big", "switched")
    assert bundle_of(big) is None and "filler" in prompt_of(big)


async def test_a_prompt_that_fits_no_engine_is_refused_in_the_words_that_clients_know(duo, big, small):
    answer = await (await duo()).chat("Implement this: " + "word " * 20_000)
    assert (answer.status, answer.body["error"]["code"]) == (400, "context_length_exceeded")
    assert "maximum context length is 8192 tokens" in answer.body["error"]["message"]
    assert not big.requests and not small.requests


async def test_a_request_falls_down_the_chain_before_its_first_token(duo, small):
    small.play(Reply(status=500))
    answer = await (await duo()).chat(CODE)
    assert (answer["Engine"], answer.body["model"]) == ("big", "big")


async def test_a_switch_that_fails_leaves_the_conversation_where_it_was(duo, big, small):
    chat = Chat(await duo(AUTO))
    await chat.say(PLAN)
    small.play(Reply(status=500))
    answer = await chat.say(CODE)
    assert (answer["Engine"], answer["Handoff"], bundle_of(big)) == ("big", "none", None)


async def test_no_approval_in_advance_answers_a_step_down(duo, big):
    served = await duo(f"{AUTO}wait = 0\n")
    await big.stop()
    assert (await served.chat(PLAN, model="aide-auto")).status == 409
    assert (await served.answer("approve"))["kind"] == "step_down"
    assert (await served.chat(PLAN, model="aide-auto"))["Engine"] == "small"


async def test_with_no_engine_up_the_answer_is_503(duo, big, small):
    served = await duo()
    await big.stop()
    await small.stop()
    answer = await served.chat(CODE)
    assert answer.status == 503 and "Retry-After" in answer.headers


async def test_a_cloud_engine_serves_only_the_request_that_names_it(daemon, big, small):
    manifest = f'[engines.far]\nurl = "{big.url}"\nlocation = "cloud"\n[engines.near]\nurl = "{small.url}"\n'
    chat = Chat(await daemon(manifest))
    engines = [(await chat.say(PLAN, model=model))["Engine"] for model in ("aide", "far", "aide")]
    assert engines == ["near", "far", "near"]


def failing_run(number):
    calls = [
        ("edit", {"path": "a.py", "old": str(number), "new": "x"}, "Edited a.py"),
        ("bash", {"command": "pytest"}, "FAILED test_a.py::test_a - assert 1 == 2\n1 failed in 0.1s"),
    ]
    for name, arguments, output in calls:
        call = {"id": f"{name}{number}", "type": "function"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield {**assistant(""), "tool_calls": [{**call, "function": function}]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": output}


@pytest.mark.parametrize("notes", [True, False])
async def test_an_escalation_carries_a_note_once_and_only_when_asked(duo, big, notes):
    served = await duo(f"{AUTO}notes = {str(notes).lower()}\n")
    history = [user(CODE)]
    await served.chat(*history)
    history += [*failing_run(1), *failing_run(2)]
    answer = await served.chat(*history)
    assert (answer["Engine"], answer["Tier-Source"]) == ("big", "gates_failed")
    assert bundle_of(big)["gateResults"][0].startswith("failed: pytest")
    assert ("Routing note" in big.requests[-1]["messages"][-1]["content"]) == notes

    await served.chat(*history, *failing_run(3))
    assert "Routing note" not in prompt_of(big)
    assert not any(b"Routing note" in file.read_bytes() for file in served.state.root.glob("state.db*"))


async def test_explaining_a_route_runs_and_stores_nothing(duo, big, small):
    served = await duo()
    decision = await served.api("POST", "/api/route", {"messages": [user(CODE)]})
    assert (decision["phase"], decision["role"], decision["engine"]) == ("CODE", "coder", "small")
    assert {candidate["engine"] for candidate in decision["candidates"]} == {"big", "small"}
    assert (await served.api("GET", "/api/conversations"))["conversations"] == []
    assert not big.requests and not small.requests


async def test_a_pair_moves_routing_from_its_fifth_sample_also_after_a_kill(daemon, big, small):
    manifest = "".join(
        f'[engines.{engine.name}]\nurl = "{engine.url}"\nroles = ["coder"]\ntokens_per_second = {speed}\n'
        for engine, speed in ((big, 10), (small, 50))
    )
    served = await daemon(manifest, child=True)
    for _ in range(5):
        answer = await served.chat(CODE)
        assert answer["Engine"] == "small"
        await served.api("POST", f"/api/conversations/{answer['Conversation']}/outcome", {"outcome": "fail"})
    await served.restart()
    assert (await served.chat(CODE))["Engine"] == "big"


@pytest.mark.parametrize(("first", "engine"), [("capable", "big"), ("efficient", "small")])
async def test_a_launched_client_gets_the_engine_of_a_first_attempt(duo, first, engine):
    served = await duo(f'[routing]\nattempts = ["{first}", "efficient"]\n')
    path, body = "/c/aider/one/-/v1/chat/completions", {"messages": [user(CODE)]}
    assert (await served.request("POST", path, json=body))["Engine"] == engine
    assert (await served.chat(CODE))["Engine"] == "small"

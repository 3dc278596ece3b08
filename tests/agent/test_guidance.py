"""How the agent works with a small model whose replies it may begin."""

import json

import pytest

from aide_daemon.agent import client, steps
from aide_daemon.agent.brief import Brief
from aide_daemon.agent.circles import goes_in_circles
from aide_daemon.agent.client import Engine
from aide_daemon.agent.guidance import lead_in, stops
from aide_daemon.agent.steps import Answer
from aide_daemon.agent.task import Task
from aide_daemon.agent.textfile import TextFile
from tests.agent.project import CALC, CHECK, FIXED, GATE, TASK, agent_on, put
from tests.scripted import Reply

GUIDED = Engine("e", 8192, continues=True)
SHOP = "LIMIT = 3\n\n\nclass Cart:\n    @property\n    def total(self):\n        return 0\n"


def body(expression, parameters="a, b"):
    return f"({parameters}):\n    return {expression}\n"


def said(request):
    return [message["content"] for message in request["messages"][1:]]


@pytest.fixture(autouse=True)
def _project(root):
    put(root, {"calc.py": CALC, "test_calc.py": CHECK})


@pytest.fixture
async def guided_duo(duo, monkeypatch):
    """Scripted engines are attached ones, so let them pass for weak ones that the pool runs itself."""
    monkeypatch.setattr(client, "Engine", lambda name, context, *_, **__: Engine(name, context, False, True))
    return duo


@pytest.mark.parametrize(
    ("text", "begun"),
    [
        ("total should count the items", "```python\n    @property\n    def total"),
        ("Add a method clear() to Cart", "```python\n    def clear(self"),
        ("We need a function tax(price)", "```python\ndef tax"),
        ("Change LIMIT to 5", "```python\nLIMIT"),
        ("Use type hints", "```python"),
        ("Plan a discount", "1."),
        ("Review shop.py", ""),
    ],
)
def test_a_reply_is_begun_in_the_shape_that_the_task_needs(text, begun):
    files = (TextFile("shop.py", SHOP.encode()),)
    assert lead_in(Brief(Task(text), GUIDED, files, ())) == begun
    for engine in (Engine("attached", 8192), Engine("strong", 8192, drives_tools=True, continues=True)):
        assert lead_in(Brief(Task(text), engine, files, ())) == ""


@pytest.mark.parametrize(
    ("gate", "ending", "may_have_main"),
    [
        ("python -m unittest", "class TestAdd(unittest.TestCase):\n    def test", False),
        ("pytest -q", "\n\ndef test", False),
        ("python test_new.py", "\nassert", True),
    ],
)
def test_new_tests_begin_as_the_gate_will_run_them(gate, ending, may_have_main):
    new, source = TextFile("test_new.py", None), TextFile("calc.py", CALC.encode())
    brief = Brief(Task("Write tests for add", gate), GUIDED, (new,), (source,))
    assert "from calc import add\n" in lead_in(brief)
    assert lead_in(brief).endswith(ending)
    assert ("\nif __name__" not in stops(brief)) == may_have_main


@pytest.mark.parametrize(
    ("text", "content", "stop", "is_used"),
    [
        ("Create new.py with a function halve(a)", None, "\nprint(", True),
        ("Create new.py, which prints the date", None, "\nprint(", False),
        ("Also show the total", "total = 3\n", "\nprint(", False),
        ("Fix add", CALC, "\n\n#", True),
        ("Fix add", "def add(a, b):\n    c = a\n\n# c = b\n    return c\n", "\n\n#", False),
    ],
)
def test_no_stop_sequence_cuts_off_code_that_was_asked_for(text, content, stop, is_used):
    brief = Brief(Task(text), GUIDED, (TextFile("new.py", content and content.encode()),), ())
    assert (stop in stops(brief)) == is_used


async def test_it_starts_over_with_the_failure_and_without_the_failed_code(small, workspace, root):
    small.play(body("a * b"), body("a * a"), body("a + b"))
    async with agent_on(small, workspace, continues=True, yes=True, seed=1) as agent:
        assert (await agent.run(TASK, GATE)).status == "green"
    first, second, third = small.requests
    assert said(first)[-1] == "```python\ndef add"
    assert "assert add(2, 3) == 5" in said(second)[0] and "a * b" not in json.dumps(said(second))
    assert said(third) == said(second) and third["seed"] != second["seed"]
    assert "a * b" in third["prediction"]["content"]
    assert first["reasoning_effort"] == "none"
    assert (root / "calc.py").read_text() == FIXED


async def test_a_helper_that_the_model_invented_does_not_become_the_task(small, workspace):
    small.play(body("half(a)", "a"), body("a / 2", "a"))
    put(workspace.root, {"test_calc.py": "from calc import halve\n\nassert halve(4) == 2\n"})
    async with agent_on(small, workspace, continues=True, yes=True) as agent:
        assert (await agent.run("Add halve(a) to calc.py", GATE)).status == "green"
    assert len(said(small.requests[1])) == 2 and said(small.requests[1])[-1] == "```python\ndef halve"


async def test_a_reply_that_goes_in_circles_is_cut_short(small, workspace):
    circling = "(a, b):\n" + "    if a is None:\n        raise ValueError('a is missing')\n" * 40
    small.play(Reply(circling), body("a + b"))
    async with agent_on(small, workspace, continues=True, yes=True) as agent:
        assert (await agent.run(TASK, GATE)).status == "green"
    cut = agent.operator.saw(steps.Replied)[0]
    assert cut.reason == "length" and len(cut.text) < len(circling) / 4


def test_a_copy_of_a_repetitive_file_is_no_circle():
    table = "GRID = [\n" + "    [0, 0, 0, 0, 0, 0, 0, 0],\n" * 30
    assert goes_in_circles(table)
    assert not goes_in_circles(table, [f"{table}]\n"])
    assert not goes_in_circles("".join(f"assert is_even({2 * n}), 'is even'\n" for n in range(40)))


async def test_an_edit_that_did_its_part_stays_while_an_earlier_step_is_mended(small, workspace, root):
    put(root, {"test_calc.py": "from calc import *\n\nassert halve(4) == 2\nassert triple(2) == 6\n"})
    small.play(body("a", "a"), body("3 * a", "a"), body("a / 2", "a"))
    async with agent_on(small, workspace, continues=True, yes=True) as agent:
        await agent.run("Add halve(a) to calc.py")
        assert (await agent.run("Add triple(a)", GATE)).status == "green"
    assert said(small.requests[-1])[-1] == "```python\ndef halve"
    workspace.undo()
    assert "triple" not in (root / "calc.py").read_text()


async def test_the_capable_engine_gets_the_task_as_if_it_were_the_first(guided_duo, big, small, workspace):
    small.respond = lambda request: Reply(body(f"a * b + {len(small.requests)}"))
    big.play(body("a + b"))
    async with agent_on(served := await guided_duo(), workspace, *[Answer(True)] * 6) as agent:
        assert (await agent.run(TASK, GATE)).status == "green"
    assert agent.operator.topics == ["write", "write", "handoff", "write"]
    assert said(big.requests[-1]) == said(small.requests[0])
    lines = (served.state.root / "library/events.jsonl").read_text().splitlines()
    samples = {event["sample"]: (event["engineId"], event["outcome"]) for event in map(json.loads, lines)}
    assert list(samples.values()) == [("small", "fail"), ("big", "pass")]


async def test_work_that_no_gate_checks_goes_to_the_capable_engine(guided_duo, big, small, workspace):
    big.play(body("a + b"))
    async with agent_on(await guided_duo(), workspace, yes=True) as agent:
        assert (await agent.run(TASK)).status == "done"
    assert (len(big.requests), small.requests) == (1, [])


async def test_the_manifest_may_give_the_last_attempts_to_another_engine(guided_duo, big, small, workspace):
    served = await guided_duo('[routing]\nattempts = ["capable", "capable", "Efficient"]\n')
    big.play(body("a * b"), body("a * a"), body("b + a"))
    small.play(body("a + b"))
    async with agent_on(served, workspace, *[Answer(True)] * 6) as agent:
        assert (await agent.run(TASK, GATE)).status == "green"
        assert (await agent.run("Now swap the terms in add", GATE)).status == "green"
    started = [(step.engine, step.tier_source) for step in agent.operator.saw(steps.Started)]
    assert started == [("big", "first_try"), ("big", "retry"), ("small", "retry"), ("big", "first_try")]
    cards = [question.text for question in agent.operator.questions if question.gate]
    assert "is stuck on big" in cards[0] and "complete on small" in cards[1]
    assert said(small.requests[0]) == said(big.requests[0])


async def test_a_retry_is_debugging_and_moves_only_with_its_tier(guided_duo, big, small, workspace):
    served = await guided_duo('[routing]\nattempts = ["efficient", "efficient", "capable", "efficient"]\n')
    big.play(body("a * b"), body("a * a"), body("b * b"))
    small.play(body("a + b"))
    async with agent_on(served, workspace, yes=True) as agent:
        assert (await agent.run("Refactor and simplify add", GATE)).status == "green"
    started = [(step.phase, step.engine) for step in agent.operator.saw(steps.Started)]
    assert started == [("REVIEW", "big"), ("DEBUG", "big"), ("DEBUG", "big"), ("DEBUG", "small")]

import os
import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aide_daemon.paths import StateDir
from aide_daemon.pool.devices import CPU
from aide_daemon.pool.manifest import Manifest
from aide_daemon.pool.placement import plan_pool
from aide_daemon.pool.survey import survey
from aide_daemon.pool.verdicts import Verdict
from aide_daemon.store.database import Database
from tests.pool.blank_models import write_model
from tests.pool.builds import CARD, LAVAPIPE, OLD_FLAGS, server, worker

SIZES = {
    "large": {"layers": 40, "width": 5120, "heads": 40, "kv_heads": 8},  # 11.8 GiB; 160 KiB a token
    "medium": {"layers": 32, "width": 3072, "heads": 24, "kv_heads": 8},  # 3.5 GiB; 128 KiB a token
    "small": {"layers": 24, "width": 1024, "heads": 8, "kv_heads": 2},  # 0.3 GiB; 24 KiB a token
}
OWN_TOOL_FORMAT = "{% for tool in tools %}[AVAILABLE_TOOLS]{{ tool }}{% endfor %}"


class Workstation:
    def __init__(self, folder):
        self.folder = folder
        self.state = StateDir(folder / "state").create()
        self.database = Database(self.state.database)
        self.builds = [worker()]
        self.pool = {"memory": "32 GiB"}

    def model(self, size, name=None, **shape):
        return {
            "path": write_model(self.folder / f"{name or size}.gguf", **SIZES[size], **shape),
            "roles": "chat",
        }

    def manifest(self, engines):
        return Manifest.model_validate({"engines": engines, "pool": self.pool})

    def plan(self, **engines):
        return plan_pool(self.manifest(engines), self.state, self.database).engines

    def one(self, engine, **settings):
        return self.plan(it=engine | settings)["it"]

    def measure(self, engine, results):
        """By label, a speed or an error."""
        found = survey(self.manifest({"it": engine}), self.database)
        ways = {way.label: way for way in found.placements["it"].ways}
        for label, result in results.items():
            figures = {"error": result} if isinstance(result, str) else {"tokens_per_second": result}
            verdict = Verdict("", "", 0, prefill_per_second=5000, tuning={"threads": 3}, **figures)
            found.verdicts.put(ways[label], verdict)


@pytest.fixture
def pc(tmp_path, monkeypatch):
    pc = Workstation(tmp_path)
    monkeypatch.setattr("aide_daemon.pool.survey.find_builds", lambda _: {b.runtime: b for b in pc.builds})
    yield pc
    pc.database.close()


def ways(plan):
    return [f"{launch.backend} ({launch.runtime})" for launch in plan.launches]


def flag(plan, name):
    command = plan.launches[0].command
    return command[command.index(name) + 1] if name in command else None


@pytest.mark.parametrize(
    ("builds", "settings", "expected"),
    [
        ([worker(), server()], {}, ["cpu (embedded)"]),
        ([worker(), server(CARD)], {}, ["vulkan (llama-server)", "cpu (embedded)"]),
        ([worker(CARD), server(CARD)], {}, ["vulkan (embedded)", "cpu (embedded)"]),
        ([worker(LAVAPIPE), server(LAVAPIPE)], {}, ["cpu (embedded)"]),
        ([worker(LAVAPIPE)], {"backend": "vulkan"}, ["vulkan (embedded)", "cpu (embedded)"]),
        ([worker(CARD)], {"backend": "cpu"}, ["cpu (embedded)"]),
        ([worker(CARD)], {"gpu_layers": 0}, ["cpu (embedded)"]),
        ([worker(), server(CARD)], {"runtime": "embedded"}, ["cpu (embedded)"]),
        ([worker(problem="broken"), server()], {}, ["cpu (llama-server)"]),
        ([worker(), server(problem="broken")], {}, ["cpu (embedded)"]),
        ([worker(), server()], {"rpc": "box:50052"}, ["rpc (llama-server)", "cpu (llama-server)"]),
    ],
)
def test_before_any_verdict_a_real_gpu_goes_first(pc, builds, settings, expected):
    pc.builds = builds
    plan = pc.one(pc.model("medium"), **settings)
    assert ways(plan) == expected
    assert not plan.facts.measured


@pytest.mark.parametrize(
    ("results", "winner"),
    [
        ({"vulkan (llama-server)": 5, "cpu (embedded)": 20, "cpu (llama-server)": 21}, "cpu (embedded)"),
        ({"vulkan (llama-server)": 5, "cpu (embedded)": 20, "cpu (llama-server)": 30}, "cpu (llama-server)"),
        ({"vulkan (llama-server)": 60, "cpu (embedded)": 20}, "vulkan (llama-server)"),
        ({"vulkan (llama-server)": "device lost", "cpu (embedded)": 20}, "cpu (embedded)"),
    ],
)
def test_auto_takes_the_measured_winner_beyond_noise(pc, results, winner):
    pc.builds = [worker(), server(CARD)]
    model = pc.model("medium")
    pc.measure(model, results)
    plan = pc.one(model)
    assert (ways(plan)[0], plan.facts.tokens_per_second, plan.facts.measured) == (
        winner,
        results[winner],
        True,
    )
    assert any("device lost" in hint for hint in plan.hints) == ("device lost" in results.values())


def test_a_missing_backend_falls_back_visibly(pc):
    plan = pc.one(pc.model("small"), backend="cuda")
    assert ways(plan) == ["cpu (embedded)"]
    assert "cannot on cuda" in plan.hints[0]


@pytest.mark.parametrize("change", ["file", "library"])
def test_a_changed_file_or_library_makes_a_verdict_stale_and_restarts_the_engine(pc, change):
    model = pc.model("small")
    unmeasured = pc.one(model)
    pc.measure(model, {"cpu (embedded)": 33})
    assert flag(pc.one(model), "--tuning") == '{"threads": 3}'
    if change == "file":
        os.utime(model["path"], (1, 1))
    else:
        pc.builds = [worker(stamp="2")]
    plan = pc.one(model)
    assert not plan.facts.measured
    assert "changed since it was measured" in plan.hints[0]
    assert plan.launches[0].command == unmeasured.launches[0].command
    assert plan.launches != unmeasured.launches


def test_backends_rank_by_one_and_the_same_model(pc):
    pc.builds = [worker(CARD)]
    engines = {"a": pc.model("small") | {"backend": "vulkan"}, "b": pc.model("medium") | {"backend": "cpu"}}
    assert [plan.facts.backend_rank for plan in pc.plan(**engines).values()] == [0, 1]
    pc.measure(engines["a"], {"vulkan (embedded)": 50, "cpu (embedded)": 90})
    pc.measure(engines["b"], {"cpu (embedded)": 8})
    assert [plan.facts.backend_rank for plan in pc.plan(**engines).values()] == [1, 0]


def test_an_estimate_is_scaled_from_what_was_measured(pc):
    small, medium = pc.model("small"), pc.model("medium")
    pc.measure(small, {"cpu (embedded)": 1000})
    facts = pc.plan(a=small, b=medium)["b"].facts
    assert 80 < facts.tokens_per_second < 95
    assert (facts.measured, facts.prefill_per_second) == (False, None)


@pytest.mark.parametrize(("memory", "context"), [(32, 32768), (13, 16384), (10, 8192), (8.5, 32768)])
def test_contexts_shrink_only_where_that_keeps_the_whole_pool_loaded(pc, memory, context):
    pc.pool = {"memory": f"{memory} GiB"}
    plans = pc.plan(a=pc.model("medium", "a"), b=pc.model("medium", "b"))
    assert [plan.facts.context for plan in plans.values()] == [context, context]


def test_a_pinned_engine_leaves_room_for_any_other(pc):
    pc.pool = {"memory": "12 GiB"}
    plans = pc.plan(
        a=pc.model("medium", "a") | {"pin": True}, b=pc.model("medium"), c=pc.model("medium", "c")
    )
    assert {plan.facts.context for plan in plans.values()} == {16384}


def test_a_context_never_passes_what_the_model_was_trained_for(pc):
    model = pc.model("small", context=4096)
    assert (pc.one(model).facts.context, pc.one(model).hints) == (4096, ())
    plan = pc.one(model, context=9000)
    assert plan.facts.context == 4096
    assert "trained for" in plan.hints[0]


def test_a_model_that_cannot_fit_is_refused_with_a_context_that_would(pc):
    pc.pool = {"memory": "6 GiB"}
    model = pc.model("medium")
    refused = pc.one(model, context=32768)
    assert not refused.launches
    assert re.search(r"needs 7,\d+ MiB of system memory, where 6,144 MiB are allowed", refused.facts.down)
    offered = int(re.search(r"context = (\d+)", refused.facts.down)[1])
    assert pc.one(model, context=offered).launches
    assert pc.one(model, context=offered + 256).facts.down
    assert "smaller quantisation" in pc.one(pc.model("large")).facts.down


def test_a_model_larger_than_the_gpu_keeps_some_layers_there(pc):
    pc.builds = [worker(CARD)]
    plan = pc.one(pc.model("large"))
    launch = plan.launches[0]
    assert 15 < int(flag(plan, "--gpu-layers")) < 25
    assert launch.devices == {CPU, CARD.description} == set(launch.memory)
    assert "layers fit the GPU" in plan.hints[0]
    assert pc.one(pc.model("medium")).launches[0].devices == {CARD.description}


def test_no_launch_is_ever_over_budget(pc):
    models = {size: pc.model(size) for size in SIZES}

    @settings(
        max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
    )
    @given(
        st.integers(100, 24000), st.integers(100, 16000), st.booleans(), st.none() | st.integers(16, 40000)
    )
    def check(memory, gpu_memory, on_server, context):
        pc.builds = [worker(), server(CARD)] if on_server else [worker(CARD)]
        pc.pool = {"memory": f"{memory} MiB", "gpu_memory": f"{gpu_memory} MiB"}
        engines = {name: model | {"context": context} for name, model in models.items()}
        plan = plan_pool(pc.manifest(engines), pc.state, pc.database)
        for engine in plan.engines.values():
            assert bool(engine.launches) != bool(engine.facts.down)
            for launch in engine.launches:
                assert all(need <= plan.budget[device] for device, need in launch.memory.items())

    check()


def test_editing_one_engine_leaves_the_launch_of_another_alone(pc):
    big, small = pc.model("large"), pc.model("small")
    before = pc.plan(big=big, small=small)["big"].launches
    for edit in ({"roles": "coder"}, {"context": 2048}, {"threads": 1}, {"capability": 9}):
        assert pc.plan(big=big, small=small | edit)["big"].launches == before
    added = {
        "lost": {"path": "/no/such.gguf"},
        "far": {"url": "http://127.0.0.1:1"},
        "mid": pc.model("medium"),
    }
    assert pc.plan(**added, small=small, big=big | {"roles": "coder"})["big"].launches == before


def test_the_smallest_model_with_the_same_tokens_drafts_where_it_pays(pc):
    big, small = pc.model("medium"), pc.model("small")
    stranger = pc.model("small", "stranger", vocabulary=299)

    def draft(big=big, **others):
        return flag(pc.plan(big=big, **others)["big"], "--draft-model")

    assert draft(small=small, stranger=stranger) == str(small["path"])
    assert draft(stranger=stranger) is None
    assert draft(pc.model("large"), medium=big) is None
    assert draft(big | {"draft": False}, small=small) is None
    assert "another vocabulary" in pc.plan(big=big | {"draft": "s"}, s=stranger)["big"].facts.down
    assert draft(small=pc.model("small", "windowed", architecture="gemma3")) is None


def test_a_file_has_one_verdict_with_the_workers_kernels_and_another_without(pc):
    model = pc.model("small")
    pc.measure(model, {"cpu (embedded)": 33})
    pc.measure(model | {"kernels": False}, {"cpu (embedded)": 22})
    speeds = [pc.one(model | {"kernels": kernels}).facts.tokens_per_second for kernels in (True, False)]
    assert speeds == [33, 22]


def test_the_workers_kernels_take_memory_only_where_they_can_and_may_run(pc):
    model = pc.model("small")

    def planned(features, **settings):
        pc.builds = [replace(worker(), features=features)]
        (launch,) = pc.one(model | settings).launches
        return launch.memory["cpu"] // 2**20, "--no-kernels" in launch.command

    plain, _ = planned(("AVX2",))
    assert planned(("AVX512_VNNI",)) == (plain + 110, False)
    assert planned(("AVX512_VNNI",), kernels=False) == (plain, True)


@pytest.mark.parametrize(("speed", "drafts"), [(100, False), (400, True)])
def test_llama_server_drafts_only_with_a_model_that_measured_much_faster(pc, speed, drafts):
    pc.builds = [worker(), server()]
    big, small = (pc.model(size) | {"runtime": "llama-server"} for size in ("medium", "small"))
    pc.measure(big, {"cpu (llama-server)": 50})
    pc.measure(small, {"cpu (llama-server)": speed})
    assert ("draft-simple" in flag(pc.plan(big=big, small=small)["big"], "--spec-type")) == drafts


def test_a_draft_model_gives_way_to_context(pc):
    pc.pool = {"memory": "4800 MiB"}
    plan = pc.plan(big=pc.model("medium"), small=pc.model("small"))["big"]
    assert (plan.facts.context >= 8192, flag(plan, "--draft-model")) == (True, None)


def test_tool_calls_that_the_worker_cannot_read_go_to_llama_server_or_get_a_hint(pc):
    model = pc.model("small", template=OWN_TOOL_FORMAT)
    plan = pc.one(model)
    assert (plan.facts.tools, "Only llama-server" in plan.hints[0]) == ("none", True)
    pc.builds = [worker(), server()]
    plan = pc.one(model)
    assert (ways(plan), plan.facts.tools, plan.hints) == (["cpu (llama-server)"], "good", ())


def test_llama_server_is_not_trusted_with_tools_that_the_template_drops(pc):
    pc.builds = [worker(), server()]
    assert pc.one(pc.model("small")).facts.tools == "weak"
    assert pc.one(pc.model("small"), runtime="llama-server").facts.tools == "none"


def test_a_bad_engine_is_down_and_the_others_are_planned(pc):
    (pc.folder / "bad.gguf").write_text("not a model")
    good = pc.model("small")
    plans = pc.plan(good=good, bad={"path": pc.folder / "bad.gguf"}, far=good | {"rpc": "box:1"})
    assert plans["good"].launches
    assert "not a GGUF file" in plans["bad"].facts.down
    assert "needs llama-server" in plans["far"].facts.down


def test_an_attached_engine_has_what_the_manifest_says(pc):
    plan = pc.one({"url": "http://127.0.0.1:1", "tokens_per_second": 40})
    facts = plan.facts
    assert (plan.launches, facts.roles, facts.context, facts.capability) == ((), ("chat",), 4096, 0)
    assert (facts.tokens_per_second, facts.measured) == (40, False)
    assert [word in hint for word, hint in zip(("roles", "capability"), plan.hints, strict=True)] == [
        True
    ] * 2


def test_llama_server_gets_the_context_for_each_slot_and_a_bounded_cache(pc):
    pc.builds = [worker(), server(CARD, replace(CARD, name="Vulkan1", description="other"))]
    plan = pc.one(pc.model("small"), context=4096, slots=3, threads=5, args=["--temp", "-1"])
    names = (
        "--ctx-size",
        "--parallel",
        "--threads",
        "--cache-ram",
        "--device",
        "--n-gpu-layers",
        "--spec-type",
    )
    assert [flag(plan, name) for name in names] == [
        "12288",
        "3",
        "5",
        "96",
        "Vulkan0,Vulkan1",
        "25",
        "ngram-simple",
    ]
    assert (plan.facts.context, plan.launches[0].command[-2:]) == (4096, ("--temp", "-1"))


def test_an_older_llama_server_gets_only_flags_that_it_knows(pc):
    pc.builds = [worker(), server(flags=OLD_FLAGS)]
    command = pc.one(pc.model("small"), runtime="llama-server").launches[0].command
    assert "--no-mmap" in command
    assert not {"--load-mode", "--cache-ram", "--spec-type"} & set(command)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"args": ["--tmp", "0"]}, "Did you mean --temp?"),
        ({"args": ["--temp 0"]}, "two entries"),
        ({"args": ["-c", "9"]}, "Use `context`"),
        ({"args": ["--host", "0.0.0.0"]}, "The daemon sets it"),
        ({"rpc": "box:1"}, "built without RPC"),
        ({"backend": "rpc"}, "needs its servers"),
        ({"mmproj": "/no/such.gguf"}, "is not a file"),
    ],
)
def test_what_llama_server_would_stop_at_is_refused_beforehand(pc, settings, message):
    pc.builds = [worker(), server(flags=OLD_FLAGS)]
    assert message in pc.one(pc.model("small"), **settings).facts.down


def test_over_rpc_the_weights_take_no_memory_here(pc):
    pc.builds = [worker(), server()]
    pc.pool = {"memory": "4 GiB"}
    plan = pc.one(pc.model("large"), rpc=["box:50052", "127.0.0.1:50053"])
    assert (ways(plan), flag(plan, "--rpc")) == (["rpc (llama-server)"], "box:50052,127.0.0.1:50053")
    assert plan.launches[0].devices == {"box:50052", CPU}

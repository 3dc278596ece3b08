import json
import socket

from tests.harness import command
from tests.pool.blank_models import write_model


async def findings(tmp_path, manifest):
    (tmp_path / "pool.toml").write_text(manifest)
    status, output, _ = await command("doctor", "--json", "--manifest", tmp_path / "pool.toml")
    problems = [finding for finding in json.loads(output)["findings"] if finding["level"] == "problem"]
    return status, [f"{finding['topic']}: {finding['text']}" for finding in problems]


async def test_a_fresh_machine_is_told_how_to_start():
    status, output, _ = await command("doctor")
    assert (status, "serve --starter" in output, "Version 0.3.38" in output) == (0, True, True)


async def test_a_mistake_in_the_manifest_is_a_finding(tmp_path):
    status, (problem,) = await findings(tmp_path, '[engines.a]\npath = "a.gguf"\nroles = ["codr"]')
    assert (status, "coder" in problem) == (1, True)


async def test_each_engine_that_cannot_run_is_named_with_its_cause(tmp_path, big):
    write_model(tmp_path / "m.gguf")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, problems = await findings(
            tmp_path,
            f"""
            pool.memory = "150 MiB"
            engines.pinned = {{path = "m.gguf", pin = true, context = 512, backend = "cpu", kernels = false}}
            engines.crowded = {{path = "m.gguf", context = 512, backend = "cpu", kernels = false}}
            engines.lost.path = "lost.gguf"
            engines.there.url = "{big.url}"
            engines.gone.url = "http://127.0.0.1:{deaf.getsockname()[1]}"
            """,
        )
    assert status == 1
    lost, gone, memory = problems
    assert lost.startswith("engine lost") and "does not exist" in lost
    assert gone.startswith("engine gone: Nothing answers")
    assert "no room for crowded" in memory

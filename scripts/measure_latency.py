"""Times what the daemon adds to a request, beside Switchyard, and how quickly the commands start.

    python -m scripts.measure_latency

It writes docs/evidence/latency.md, and prints the table of targets.
Switchyard runs in this Python, or in the one that SWITCHYARD_PYTHON names. Linux only.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import product
from operator import sub
from pathlib import Path
from statistics import median

from aide_daemon.paths import StateDir
from aide_daemon.pool.pull import ensure_model
from scripts import latency_rig as rig
from scripts.figures import hardware, spread, table
from scripts.latency_engine import LAST_WORD
from scripts.latency_rig import Line
from scripts.latency_traffic import APIS, CHAT, Agent, Api, Client, Person

EVIDENCE = rig.ROOT / "docs" / "evidence" / "latency.md"
LARGE = 600_000  # bytes of a request, about halfway through the timed ones
ROUNDS, BURSTS, BURST = 4, 5, 8  # conversations for each row, turns of each server in one, requests a turn
STARTS = 7
IDLE_SECONDS = 0.02  # before each turn

SWITCHYARD = """
import sys, threading
from switchyard_rust.server import Server
server = Server(sys.argv[1])
print(server.port, flush=True)
threading.Event().wait()
"""
ROUTES = """schema_version = 1
[llm_clients.engine]
format = "openai_chat"
base_url = "http://127.0.0.1:{port}/v1"
[targets.capable]
id = "e0"
llm_client = "engine"
[targets.efficient]
id = "e1"
llm_client = "engine"
[routes.aide]
id = "aide"
type = "stage_router"
capable_target = "capable"
efficient_target = "efficient"
picker = "efficient_first"
confidence_threshold = 0.5
"""

PACES = {False: "back to back", True: "after a pause"}
PAGE = """# Latency

What the daemon adds to a request, and how quickly its commands start, on {hardware}.
A cell is a median, with the quartiles. Each of the first four rows shows the worst of the three APIs.

```sh
uv run --with nemo-switchyard==0.3.0 python -m scripts.measure_latency
```

{summary}

`engines` and `serve` run on the three starter models, with no daemon running before.

## Added to a request

An engine that sends 16 tokens at once runs in a process of its own. Each request goes to it directly,
through the daemon, and through the stage router of Switchyard 0.3.0, NVIDIA's routing proxy in Rust, in
shuffled order. A cell is the time to the last byte less the direct time, in ms. The daemon has its default
settings and two attached engines.

{added}

- Back to back is 160 requests in bursts of 8, so what a server does after one reply delays its next. After a
  pause is 20 requests, each after 20 ms of idleness, which leaves the CPU's caches cold,
  as they are in real use.
- The daemon stores the turns of 50 ms together, so most of a burst is written once it is over.
- The long conversation is a coding agent's, with 10 tools and over 500 messages. Each request adds a tool
  call and its result, or a new task. It has changed engine once, so each prompt carries a bundle.
- Its requests are marked interactive, as those from `launch` are, and name no conversation, so the daemon
  looks through each for gate cards and finds the conversation by its history.
- A small request opens a conversation, or is one of the two turns that follow. Its words are new, so the
  phase model runs on each.
- The client acknowledges packets at once. Otherwise each of Switchyard's streamed replies takes 40 ms more.
- A history that the daemon has never seen costs more, once: [scale.md](scale.md) has that figure.
"""


@dataclass
class Added:
    """Seconds over the direct request."""

    large: bool
    idle: bool  # each request comes alone, after a pause, and finds the CPU's caches cold
    api: Api
    stream: bool
    ours: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.peer)

    @property
    def cells(self) -> tuple[str, str, str]:
        if not self.peer:
            return spread(self.ours, 1000), "not run", ""
        return spread(self.ours, 1000), spread(self.peer, 1000), f"{self.ratio:.2f}"


@contextmanager
def switchyard(folder: Path, engine: Line) -> Iterator[Line | None]:
    python = os.environ.get("SWITCHYARD_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import switchyard_rust"], stderr=subprocess.DEVNULL).returncode:
        yield None
        return
    routes = folder / "routes.toml"
    routes.write_text(ROUTES.format(port=engine.port))
    # With no other variables, it knows of no proxy and no collector of telemetry.
    quiet = {"OTEL_SDK_DISABLED": "true", "RUST_LOG": "error"}
    with rig.child([python, "-c", SWITCHYARD, routes], quiet) as port, closing(Line(int(port))) as line:
        yield line


def handed_over(row: Added, seed: str, ours: Line) -> Agent:
    """A long conversation that began on the planner and has moved to the coder."""
    agent = Agent(seed)
    for size, model in ((LARGE // 2, "aide-plan"), (LARGE - 60_000, "aide-code")):
        agent.grow(size)
        reply = ours.call(row.api.path, row.api.body(agent, model=model))
    assert reply.headers["x-aide-handoff"] == "switched"
    return agent


def time_requests(row: Added, client: Client, direct: Line, ours: Line, peer: Line | None) -> None:
    """The servers take turns with the same few requests."""
    headers = {"X-Aide-Interactive": "1"} if row.large else {}
    lines = [line for line in (direct, ours, peer) if line]
    for number in range(BURSTS):
        requests = []
        for _ in range(1 if row.idle else BURST):
            client.grow()
            requests.append({api: api.body(client, row.stream) for api in (CHAT, row.api)})
        seconds: dict[Line, list[float]] = {}
        for line in random.Random(number).sample(lines, len(lines)):
            time.sleep(IDLE_SECONDS)
            api = CHAT if line is direct else row.api
            replies = [line.call(api.path, bodies[api], headers) for bodies in requests]
            for reply in replies:
                assert LAST_WORD.encode() in reply.body, reply.body
                assert row.stream == reply.headers["content-type"].startswith("text/event-stream")
            seconds[line] = [reply.seconds for reply in replies]
        row.ours += map(sub, seconds[ours], seconds[direct])
        row.peer += map(sub, seconds[peer], seconds[direct]) if peer else ()


def measure_added(folder: Path) -> list[Added]:
    rows = [Added(*case) for case in product((True, False), (False, True), APIS, (False, True))]
    with ExitStack() as stack:
        direct = stack.enter_context(rig.engine())
        ours = stack.enter_context(rig.daemon(rig.attached_pool(folder / "attached", direct.port))).line
        peer = stack.enter_context(switchyard(folder, direct))
        for number, row in enumerate(rows * ROUNDS):
            client = handed_over(row, str(number), ours) if row.large else Person(str(number), turns=3)
            time_requests(row, client, direct, ours, peer)
    return rows


def measure_starts(folder: Path) -> dict[str, list[float]]:
    state = StateDir(folder / "starter").create()
    models = {name: ensure_model(f"smollm2-{name}") for name in ("135m", "360m", "1.7b")}
    state.manifest.write_text(
        "".join(f'[engines."{name}"]\npath = "{path}"\n' for name, path in models.items())
    )

    def serve() -> float:
        with rig.daemon(state) as served:
            return served.start_seconds

    commands: dict[str, Callable[[], float]] = {
        "`--help`": lambda: rig.run("--help"),
        "`engines`": lambda: rig.run("engines", "--state-dir", state.root),
        "`serve`, until it answers": serve,
    }
    rounds = [[command() for command in commands.values()] for _ in range(STARTS)]
    return {name: list(seconds) for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True)}


def targets(added: list[Added], starts: Mapping[str, list[float]]) -> str:
    rows = []
    for large, idle in product((True, False), (False, True)):
        alike = [row for row in added if (row.large, row.idle) == (large, idle)]
        worst = max(alike, key=lambda row: row.ratio if large and row.peer else median(row.ours))
        met = bool(worst.peer) and worst.ratio <= 0.5 if large else median(worst.ours) < 0.002
        what = "a growing 600 KB conversation" if large else "a small request"
        target = "half of Switchyard's" if large else "under 2"
        rows.append((f"added to {what}, {PACES[idle]}, ms", *worst.cells[:2], target, met))
    for name, seconds in starts.items():
        limit = 2 if "serve" in name else 0.3
        rows.append((f"{name}, s", spread(seconds), "", f"{limit:g}", median(seconds) <= limit))
    judged = [(*cells, "yes" if met else "**no**") for *cells, met in rows]
    return table(("measure", "aide-daemon", "Switchyard", "target", "met"), judged)


def details(added: list[Added]) -> str:
    rows = [
        (
            "600 KB" if row.large else "small",
            PACES[row.idle],
            row.api.name + ", streamed" * row.stream,
            *row.cells,
        )
        for row in added
    ]
    return table(("request", "pace", "API", "aide-daemon", "Switchyard", "ratio"), rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        added, starts = measure_added(Path(folder)), measure_starts(Path(folder))
    summary = targets(added, starts)
    EVIDENCE.write_text(PAGE.format(hardware=hardware(), summary=summary, added=details(added)))
    print(summary)


if __name__ == "__main__":
    main()

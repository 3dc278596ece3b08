"""Times the daemon beside llama-server and Ollama, taking turns. A full run writes docs/evidence/speed.md.

    python -m scripts.measure_speed [ROW ...] [--samples N]

Needs llama-server (scripts/build_llama_server.sh) and ollama on PATH, and 20 GB of memory. Linux only.
A full run takes twenty minutes on two cores.
"""

import argparse
import asyncio
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import psutil

from aide_daemon.conversation.events import Event, Finish, Usage, assemble
from aide_daemon.conversation.messages import Message, Speaker
from aide_daemon.conversation.request import ChatRequest, Sampling
from aide_daemon.pool.client import EngineClient
from aide_daemon.pool.pull import ensure_model
from scripts import speed_prompts as prompts
from scripts import speed_servers as servers
from scripts.speed_report import Figure, figures_table, report

T = TypeVar("T")
Item = TypeVar("Item")

EVIDENCE = Path(__file__).parent.parent / "docs" / "evidence" / "speed.md"
OURS, STOCK, OLLAMA = "aide-daemon", "llama-server", "Ollama"
SPECULATIVE = (
    "--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 15",
    "--spec-type ngram-simple --spec-ngram-simple-size-n 8 --spec-ngram-simple-size-m 31",
)
SYSTEM = Message.of(Speaker.SYSTEM, "You are a helpful assistant.")
SHORT_REPLY, NEW_CODE, WHOLE_FILE = 96, 160, 400
WITHOUT_KERNELS = """
engines.big = { profile = "smollm2-1.7b", kernels = false }
engines.tiny = { profile = "smollm2-135m", kernels = false }
"""
LARGER = f'engines.big = {{ profile = "smollm3-3b", context = {servers.CONTEXT} }}'
AT_THE_CARD = 8.0  # seconds


@dataclass(frozen=True)
class Timed:
    """One reply, by the client's clock."""

    text: str
    usage: Usage
    asked: float
    first: float
    last: float

    @property
    def wait(self) -> float:
        return self.first - self.asked

    @property
    def decode(self) -> float:
        return (self.usage.completion_tokens - 1) / (self.last - self.first)

    @property
    def prefill(self) -> float:
        return self.usage.prompt_tokens / self.wait


async def ask(client: EngineClient, *turns: str, max_tokens: int, temperature: float = 0.0) -> Timed:
    said = (Message.of((Speaker.USER, Speaker.ASSISTANT)[i % 2], text) for i, text in enumerate(turns))
    sampling = Sampling(max_tokens, temperature, seed=1, reasoning_effort="none")
    request = ChatRequest((SYSTEM, *said), sampling=sampling, stream=True)
    events: list[Event] = []
    asked, first = time.perf_counter(), 0.0
    async for event in client.chat(request):
        first = first or time.perf_counter()
        events.append(event)
    finish = events.pop()
    assert isinstance(finish, Finish)
    return Timed(assemble(events).text, finish.usage, asked, first, time.perf_counter())


async def settle(pid: int) -> None:
    """The worker writes snapshots after half a second of rest, and no peer is to pay for that."""
    await asyncio.sleep(0.5)
    process = psutil.Process(pid)
    while await asyncio.to_thread(process.cpu_percent, 0.1) > 15:
        pass


class Benchmark:
    def __init__(self, folder: Path, samples: int) -> None:
        self._folder, self._samples, self._model = folder, samples, ensure_model("smollm2-1.7b")
        self._clients: dict[str, EngineClient] = {}
        self._daemon_running, self._peers_running = AsyncExitStack(), AsyncExitStack()
        self._cold_read: Timed | None = None
        self.notes: list[str] = []
        self.tuning: dict[str, Any] = {}

    async def run(self, rows: Sequence[str]) -> list[Figure]:
        figures: list[Figure] = []
        async with self._daemon_running, self._peers_running as peers:
            await self._start_daemon(self._folder, self._model)
            self._check_defaults()
            self._stock = await peers.enter_async_context(servers.llama_server(self._folder, self._model))
            self._clients[STOCK] = self._stock.client
            self._clients[OLLAMA] = await peers.enter_async_context(servers.ollama(self._folder, self._model))
            await self._warm_up(self._clients)
            for row in rows:
                measured = await getattr(self, row)()
                print(*figures_table(measured).splitlines()[2 if figures else 0 :], sep="\n", flush=True)
                figures += measured
        return figures

    async def _start_daemon(self, folder: Path, model: Path, manifest: str = "") -> None:
        enter = self._daemon_running.enter_async_context
        self._daemon = await enter(servers.daemon(folder, model, manifest))
        self._clients[OURS] = await enter(self._daemon.client(self._daemon.engine()["id"]))
        await ask(self._clients[OURS], "Hi.", max_tokens=1)
        self._worker: int = self._daemon.engine()["pid"]

    def _check_defaults(self) -> None:
        words = psutil.Process(self._worker).cmdline()
        if missing := {"aide_daemon.worker", "--draft-model", "--snapshots", "--tuning"} - set(words):
            sys.exit(f"The daemon started the engine without {', '.join(missing)}. Is the machine busy?")
        self.tuning = json.loads(words[words.index("--tuning") + 1])

    async def _warm_up(self, clients: Mapping[str, EngineClient]) -> None:
        for client in clients.values():
            await ask(client, "Count to five.", max_tokens=8)

    async def _in_turns(
        self,
        items: Sequence[Item],
        run: Callable[[EngineClient, Item], Awaitable[T]],
        clients: Mapping[str, EngineClient],
    ) -> dict[str, list[T]]:
        """Each item on each server, with the order reversed every other time."""
        results: dict[str, list[T]] = {name: [] for name in clients}
        for number, item in enumerate(items[: self._samples]):
            for name in list(clients)[:: -1 if number % 2 else 1]:
                # Ollama has no target, and would take a third of the run.
                if name != OLLAMA or number == 0:
                    results[name].append(await run(clients[name], item))
                if name == OURS:
                    await settle(self._worker)
        return results

    async def _replies(
        self, texts: Sequence[str], max_tokens: int, temperature: float = 0, **others: EngineClient
    ) -> dict[str, list[Timed]]:
        return await self._in_turns(
            texts,
            lambda client, text: ask(client, text, max_tokens=max_tokens, temperature=temperature),
            self._clients | others,
        )

    async def memory(self) -> list[Figure]:
        """First, before llama-server has filled its cache of prompts."""
        await self._replies([prompts.NEW_CODE[0].upper()], max_tokens=32)
        status = [Path(f"/proc/{pid}/status").read_text() for pid in (self._worker, self._stock.pid)]
        figures = []
        for name, key in (("engine's resident memory", "VmRSS"), ("the same, less mapped files", "RssAnon")):
            ours, theirs = (int(re.findall(rf"{key}:\s*(\d+)", text)[0]) * 1024 / 1e6 for text in status)
            target = theirs / (1.1 * theirs + 100)
            figures.append(Figure(name, "MB", [ours], [theirs], [], target, "within 10% + 100 MB"))
        return figures

    async def edit(self) -> list[Figure]:
        async with AsyncExitStack() as running:
            drafting = {}
            for flags in SPECULATIVE:
                server = servers.llama_server(self._folder, self._model, flags, context=2048)
                drafting[flags] = (await running.enter_async_context(server)).client
            await self._warm_up(drafting)
            runs = await self._replies(prompts.EDITS, WHOLE_FILE, 0, **drafting)
        speeds = {name: [run.decode for run in timed] for name, timed in runs.items()}
        best = max(SPECULATIVE, key=lambda flags: median(speeds[flags]))
        same = sum(ours.text == theirs.text for ours, theirs in zip(runs[OURS], runs[STOCK], strict=True))
        self.notes += [
            f"Edits are cut off at {WHOLE_FILE} tokens. In {same} of {len(runs[OURS])} greedy ones, "
            "the daemon's reply is the very text of stock `llama-server`'s.",
            *(f"With `{flags}` it edits at {median(speeds[flags]):.1f} tok/s." for flags in SPECULATIVE),
        ]
        return [
            _decode("edit decode, greedy", runs, 3),
            Figure(
                "the same, against its best speculative flags", "tok/s", speeds[OURS], speeds[best], [], 1.25
            ),
        ]

    async def sampled(self) -> list[Figure]:
        runs = await self._replies(prompts.EDITS[:3], WHOLE_FILE, temperature=0.7)
        return [_decode("edit decode, temperature 0.7", runs, 2)]

    async def code(self) -> list[Figure]:
        return [_decode("new code, greedy", await self._replies(prompts.NEW_CODE, NEW_CODE), 1.3)]

    async def other(self) -> list[Figure]:
        runs = await self._replies(list(prompts.OTHER_KINDS.values()), SHORT_REPLY, temperature=0.7)
        figure = _decode("other kinds of prompt, temperature 0.7", runs, 0.97, each=True)
        kinds = (
            f"{kind} {ratio:.2f}" for kind, ratio in zip(prompts.OTHER_KINDS, figure.ratios, strict=False)
        )
        self.notes.append(f"The other kinds, with their ratios: {', '.join(kinds)}.")
        return [figure]

    async def busy(self) -> list[Figure]:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                runs = await self._replies(prompts.NEW_CODE[2:], max_tokens=48)
            finally:
                rival.kill()
        return [_decode("new code, while another program takes a core", runs, 1)]

    async def prefill(self) -> list[Figure]:
        return [_prefill("cold prefill", await self._replies(prompts.TO_READ, max_tokens=1))]

    async def four(self) -> list[Figure]:
        async def together(client: EngineClient, opening: str) -> float:
            texts = [f"{opening} {text}" for text in (*prompts.NEW_CODE[:3], prompts.OTHER_KINDS["a plan"])]
            runs = await asyncio.gather(*(ask(client, text, max_tokens=64) for text in texts))
            seconds = max(run.last for run in runs) - min(run.asked for run in runs)
            return sum(run.usage.completion_tokens for run in runs) / seconds

        async with servers.llama_server(self._folder, self._model, "--parallel 4", context=2048) as peer:
            await self._warm_up({STOCK: peer.client})
            openings = ["Hello.", "Next task:", "Please help."]
            totals = await self._in_turns(openings, together, self._clients | {STOCK: peer.client})
        name = "four conversations at once, in total"
        return [Figure(name, "tok/s", totals[OURS], totals[STOCK], totals[OLLAMA], 1)]

    async def _stock_reading(self) -> Timed:
        turns = (*prompts.history(0), prompts.PLAN_REQUEST)
        self._cold_read = self._cold_read or await ask(self._clients[STOCK], *turns, max_tokens=1)
        return self._cold_read

    async def _switch(self, job: int, pause: float) -> tuple[float, int]:
        """From the smallest engine to the largest. Seconds to the first token, and the tokens sent on."""
        history, call = prompts.history(job), self._daemon.remote.call
        async with self._daemon.client("aide-utility") as small, self._daemon.client("aide") as routed:
            await ask(small, *history[:-1], max_tokens=1)
            asking = asyncio.create_task(ask(routed, *history, prompts.PLAN_REQUEST, max_tokens=1))
            while not (gates := (await asyncio.to_thread(call, "GET", "/api/gates"))["gates"]):
                if asking.done():
                    sys.exit("The request for a plan met no gate, so there was no switch to time.")
            await asyncio.sleep(pause)
            await asyncio.to_thread(call, "POST", f"/api/gates/{gates[0]['id']}", {"answer": "approve"})
            reply = await asking
        await settle(self._worker)
        return reply.wait - pause, reply.usage.prompt_tokens

    async def switch(self) -> list[Figure]:
        pauses = [0, AT_THE_CARD, 0, AT_THE_CARD][: self._samples + 1]
        runs = [await self._switch(job, pause) for job, pause in enumerate(pauses, 1)]
        stock = await self._stock_reading()
        self.notes.append(
            f"The history has {stock.usage.prompt_tokens:,} tokens in 16 exchanges; the peer reads it once. "
            f"At a switch the new engine is loaded already, and is sent {runs[0][1]}: the bundle, the user's "
            "short messages and the previous reply. It starts to read them while the gate is pending."
        )
        names = (
            "first token after a switch, approved at once",
            f"the same, approved after {AT_THE_CARD:g} s",
        )
        return [
            Figure(name, "s", [wait for wait, _ in runs[first::2]], [stock.wait], [], 8)
            for first, name in enumerate(names)
        ]

    async def restart(self) -> list[Figure]:
        stock = await self._stock_reading()
        await ask(self._clients[OURS], *prompts.history(0), prompts.PLAN_REQUEST, max_tokens=1)
        resumed, whole = [], []
        for question in prompts.QUESTIONS[: self._samples]:
            await self._daemon_running.aclose()
            started = time.perf_counter()
            await self._start_daemon(self._folder, self._model)
            reply = await ask(self._clients[OURS], *prompts.history(0), question, max_tokens=1)
            resumed.append(reply.wait)
            whole.append(reply.first - started)
        await self._peers_running.aclose()
        async with servers.llama_server(self._folder, self._model) as again:
            stock_whole = again.load_seconds + stock.wait
        return [
            Figure("first token after a restart, once loaded", "s", resumed, [stock.wait], [], 10),
            Figure("the same, from the start of the process", "s", whole, [stock_whole], [], 10),
        ]

    async def plain(self) -> list[Figure]:
        return await self._other_pool("with `kernels = false`", self._model, WITHOUT_KERNELS)

    async def larger(self) -> list[Figure]:
        return await self._other_pool("SmolLM3 3B", ensure_model("smollm3-3b"), LARGER)

    async def _other_pool(self, label: str, model: Path, manifest: str) -> list[Figure]:
        """These rows come last, since they replace the servers."""
        await self._daemon_running.aclose()
        await self._peers_running.aclose()
        await self._start_daemon(Path(tempfile.mkdtemp(dir=self._folder)), model, manifest)
        peer = await self._peers_running.enter_async_context(servers.llama_server(self._folder, model))
        self._clients = {OURS: self._clients[OURS], STOCK: peer.client}
        await self._warm_up(self._clients)
        prose = list(prompts.OTHER_KINDS.values())[:3]
        return [
            _decode(f"{label}: edit decode, greedy", await self._replies(prompts.EDITS[:3], WHOLE_FILE), 3),
            _decode(f"{label}: new code, greedy", await self._replies(prompts.NEW_CODE[:3], NEW_CODE), 1.3),
            _decode(
                f"{label}: prose, temperature 0.7", await self._replies(prose, SHORT_REPLY, 0.7), 0.97, True
            ),
            _prefill(f"{label}: cold prefill", await self._replies(prompts.TO_READ, max_tokens=1)),
        ]


def _prefill(name: str, runs: Mapping[str, list[Timed]]) -> Figure:
    ours, stock, ollama = ([run.prefill for run in runs.get(server, ())] for server in (OURS, STOCK, OLLAMA))
    return Figure(name, "tok/s", ours, stock, ollama, 1)


def _decode(name: str, runs: Mapping[str, list[Timed]], target: float, each: bool = False) -> Figure:
    ours, stock, ollama = ([run.decode for run in runs.get(server, ())] for server in (OURS, STOCK, OLLAMA))
    return Figure(name, "tok/s", ours, stock, ollama, target, f"{target} for each" if each else None, each)


ROWS = (
    "memory",
    "edit",
    "sampled",
    "code",
    "other",
    "busy",
    "prefill",
    "four",
    "switch",
    "restart",
    "plain",
    "larger",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--samples", type=int, choices=range(1, 6), help="fewer prompts a row, for a trial")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(ROWS)}")
    if missing := [program for program in ("llama-server", "ollama") if not shutil.which(program)]:
        parser.error(f"{' and '.join(missing)} must be on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), arguments.samples or 5)
        figures = asyncio.run(benchmark.run([row for row in ROWS if row in (arguments.rows or ROWS)]))
    print(*benchmark.notes, sep="\n", flush=True)
    if not (arguments.rows or arguments.samples):
        latency = subprocess.check_output([sys.executable, "-m", "scripts.measure_latency"], text=True)
        EVIDENCE.write_text(report(figures, benchmark.notes, benchmark.tuning, latency), encoding="utf-8")


if __name__ == "__main__":
    main()

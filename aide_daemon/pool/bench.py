"""BENCH: starts a model in each way that it can run here, times it, and stores the verdicts."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import psutil

from aide_daemon.errors import AideError, EngineFailed, NotFound
from aide_daemon.paths import StateDir
from aide_daemon.pool import workload
from aide_daemon.pool.attached import attach
from aide_daemon.pool.children import engine_environment, tethered_group
from aide_daemon.pool.devices import WORKER_TOOLS
from aide_daemon.pool.flags import (
    DEFAULT_SPECULATION,
    SPECULATION,
    can_pick_speculation,
    launch,
    placement_words,
)
from aide_daemon.pool.manifest import EngineSpec, Manifest
from aide_daemon.pool.plan import Runtime
from aide_daemon.pool.process import run_engine
from aide_daemon.pool.setup import Setup, Tuning
from aide_daemon.pool.survey import survey
from aide_daemon.pool.toml_file import suggest
from aide_daemon.pool.verdicts import Verdict, Verdicts
from aide_daemon.run_queue import thread_seconds
from aide_daemon.store.database import Database

Progress = Callable[[str], None]

THOROUGH_SECONDS, QUICK_SECONDS = 900, 90  # for one way of one engine
DISTURBED = 0.3  # time that its threads waited for a core, over the time that they ran


def default_engines(manifest: Manifest) -> list[str]:
    """An attached engine may be shared or paid for, so it is measured only when named."""
    return [name for name, spec in manifest.engines.items() if not spec.url]


def check_names(names: list[str], manifest: Manifest) -> None:
    for name in names:
        if name not in manifest.engines:
            raise NotFound(f'There is no engine "{name}". {suggest(name, manifest.engines)}')


async def bench_engine(
    name: str,
    manifest: Manifest,
    state: StateDir,
    database: Database,
    progress: Progress | None = None,
    quick: bool = False,
) -> list[Verdict]:
    """A verdict for each way, failures too. `quick` keeps default settings, and stops at one way."""
    check_names([name], manifest)
    tell = progress or (lambda _: None)
    spec = manifest.engines[name]
    found = await asyncio.to_thread(survey, manifest, database)
    if spec.url:
        tell(f"{name}: timing {spec.url}")
        return [await _bench_attached(name, spec, found.verdicts)]
    placement = found.placements[name]
    if placement.down:
        return [Verdict(spec.runtime, spec.backend, time.time(), error=placement.down)]

    verdicts = []
    for way in placement.ways:
        verdict = Verdict(way.runtime, way.backend, time.time())
        limit = QUICK_SECONDS if quick else THOROUGH_SECONDS
        try:
            async with asyncio.timeout(limit):
                verdict = await _bench_way(name, way, state, tell, quick)
        except AideError as error:
            verdict = replace(verdict, error=str(error))
        except TimeoutError:
            verdict = replace(verdict, error=f"It did not finish in {limit} s.", disturbed=quick)
        if _worth_keeping(verdict, found.verdicts.get(way), quick):
            await asyncio.to_thread(found.verdicts.put, way, verdict)
        verdicts.append(verdict)
        if quick and (verdict.disturbed or not verdict.error):
            break
    return verdicts


def _worth_keeping(verdict: Verdict, earlier: Verdict | None, quick: bool) -> bool:
    """Figures from a busy machine misroute. They are kept only when asked for, and for want of better."""
    has_better = earlier and not earlier.error and not earlier.disturbed
    return not (verdict.disturbed and (quick or has_better))


async def _bench_attached(name: str, spec: EngineSpec, verdicts: Verdicts) -> Verdict:
    verdict = Verdict(Runtime.ATTACHED, Runtime.ATTACHED, time.time())
    try:
        async with asyncio.timeout(THOROUGH_SECONDS), attach(name, spec) as client:
            verdict = _with_speeds(verdict, await workload.time_engine(client, job=time.time_ns() // 10**6))
    except (AideError, TimeoutError) as error:
        return replace(verdict, error=str(error) or f"It did not finish in {THOROUGH_SECONDS} s.")
    await asyncio.to_thread(verdicts.put, spec, verdict)
    return verdict


async def _bench_way(name: str, way: Setup, state: StateDir, tell: Progress, quick: bool) -> Verdict:
    # Without a draft model, a verdict speaks of this file alone, whatever else the pool holds.
    way = replace(way, draft=None, context=max(way.context, workload.CONTEXT))
    tunings: list[Tuning] = [{}]
    if way.runtime is Runtime.EMBEDDED:
        tell(f"{name} on {way.label}: tuning")
        tunings = [await _tune_worker(way, quick)]
    elif can_pick_speculation(way) and not quick:
        tunings += [{"speculation": kind} for kind in SPECULATION if kind != DEFAULT_SPECULATION]

    verdicts = []
    for tuning in tunings:
        variant = f", speculation {tuning['speculation']}" if "speculation" in tuning else ""
        tell(f"{name} on {way.label}: timing{variant}")
        verdicts.append(await _run(name, replace(way, tuning=tuning), state))
    return reduce(lambda best, other: other if _writing(other).beats(_writing(best)) else best, verdicts)


def _writing(verdict: Verdict) -> Verdict:
    """Speculation leaves prefill as it is, and that would drown the difference."""
    return replace(verdict, prefill_per_second=math.inf)


async def _run(name: str, way: Setup, state: StateDir) -> Verdict:
    async with run_engine(launch(way), name, state) as process:
        speeds = await workload.time_engine(process.client)
        verdict = Verdict(
            runtime=way.runtime,
            backend=way.backend,
            measured_at=time.time(),
            load_seconds=round(process.load_seconds, 2),
            memory=psutil.Process(process.pid).memory_info().rss,
            context=way.context,
            disturbed=_was_kept_waiting(process.pid),
            tuning=dict(way.tuning),
        )
    return _with_speeds(verdict, speeds)


def _was_kept_waiting(pid: int) -> bool:
    threads = thread_seconds(pid).values()
    return sum(thread.waited for thread in threads) > DISTURBED * sum(thread.ran for thread in threads)


def _with_speeds(verdict: Verdict, speeds: workload.Speeds) -> Verdict:
    return replace(
        verdict,
        prefill_per_second=round(speeds.prefill, 2) or None,
        tokens_per_second=round(speeds.new_text, 2),
        edit_per_second=round(speeds.edit, 2),
    )


async def _tune_worker(way: Setup, quick: bool) -> Tuning:
    """Threads, batch size, flash attention and the cost of each size of batch."""
    with tethered_group() as group:
        child = await asyncio.create_subprocess_exec(
            *WORKER_TOOLS,
            "measure",
            *map(str, placement_words(way)),
            *(["--quick"] if quick else []),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=engine_environment(),
            process_group=group,
        )
        try:
            answer, errors = await child.communicate()
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
    if child.returncode:
        reason = errors.decode(errors="replace")[-500:].strip()
        raise EngineFailed(f"Tuning ended with code {child.returncode}: {reason}")
    return dict(json.loads(answer))

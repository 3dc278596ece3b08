"""Measures which settings make a model fastest on this machine."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import msgspec
import psutil

from aide_daemon.worker.costs import CPU_SHAPE, GPU_SHAPE, KERNEL_SHAPE, LARGEST
from aide_daemon.worker.native import Context, Model, Row, cpu_features

HISTORY = 256  # tokens in the cache while batches are timed
CPU_BATCHES = (128, 256, 512)
KERNEL_BATCH = 128  # its activations stay in the CPU's cache
GPU_BATCHES = (512, 1024, 2048)
CLEARLY_BETTER = 0.92  # of the time that the default takes
# Without flash attention, long contexts take more memory, and every cached conversation slows the others.
WITHOUT_FLASH_HANDICAP = 1.2

BatchSize = Annotated[int, msgspec.Meta(ge=1, le=LARGEST)]
Milliseconds = Annotated[float, msgspec.Meta(gt=0)]


@dataclass(frozen=True)
class Tuning:
    threads: Annotated[int, msgspec.Meta(ge=1, le=512)] | None = None
    batch: Annotated[int, msgspec.Meta(ge=LARGEST, le=8192)] = 512
    flash_attention: bool = True
    kernels: bool = True  # the worker's own, where the CPU can run them
    batch_ms: dict[BatchSize, Milliseconds] = field(default_factory=dict, hash=False)
    prefill_tokens_per_second: float | None = None
    decode_tokens_per_second: float | None = None


def default_threads() -> int:
    """Physical cores, as far as this process may use them. More threads only spin against each other."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(psutil.cpu_count(logical=False) or allowed, allowed)


def usual_shape(model: Model) -> dict[int, int]:
    return KERNEL_SHAPE if model.kinds else CPU_SHAPE if model.on_cpu else GPU_SHAPE


def measure(
    model: Path, backend: str, threads: int | None, gpu_layers: int, quick: bool = False, kernels: bool = True
) -> Tuning:
    """`quick` keeps the default settings, and measures only what batches cost with them."""
    ours = _measure(Model(model, backend, gpu_layers, kernels), threads, quick)
    # llama.cpp is likely to win only with AMX, matrix instructions that the kernels do not use.
    if not ours.kernels or (quick and "AMX_INT8" not in cpu_features()):
        return ours
    theirs = _measure(Model(model, backend, gpu_layers, kernels=False), threads, quick)
    ms = {tuning: geometric_mean(tuning.batch_ms[n] for n in (1, 4, 16, 64)) for tuning in (ours, theirs)}
    return _fastest(ms, ours)


def _measure(model: Model, threads: int | None, quick: bool) -> Tuning:
    with closing(model) as loaded:
        tuning = Tuning(threads or default_threads(), kernels=loaded.kernels)
        if loaded.kinds:
            tuning = replace(tuning, batch=KERNEL_BATCH)
        if not quick:
            tuning = _best_attention_and_threads(
                loaded, _best_batch(loaded, tuning), vary_threads=not threads
            )
        history = LARGEST if quick else HISTORY
        with closing(_context(loaded, tuning, history + LARGEST)) as context:
            prefill_ms = _read(context, history, tuning.batch)
            batch_ms = _batch_ms(context, history, tuple(usual_shape(loaded)), rounds=2 if quick else 3)
    return replace(
        tuning,
        batch_ms=batch_ms,
        prefill_tokens_per_second=round(1000 * history / prefill_ms, 1),
        decode_tokens_per_second=round(1000 / batch_ms[1], 1),
    )


def _best_batch(model: Model, tuning: Tuning) -> Tuning:
    sizes = CPU_BATCHES if model.on_cpu else GPU_BATCHES
    length = max(sizes)
    with closing(_context(model, replace(tuning, batch=length), length)) as context:
        return _fastest({replace(tuning, batch=size): _read(context, length, size) for size in sizes}, tuning)


def _best_attention_and_threads(model: Model, tuning: Tuning, vary_threads: bool) -> Tuning:
    most = tuning.threads or 1
    # Memory bandwidth can run out before the cores do.
    counts = (most, most * 3 // 4, most // 2) if vary_threads and most > 4 else (most,)
    ms = {}
    for flash_attention in (True, False):
        trial = replace(tuning, flash_attention=flash_attention)
        with closing(_context(model, trial, HISTORY + LARGEST)) as context:
            _read(context, HISTORY, tuning.batch)
            for count in counts:
                context.set_threads(count)
                timed = geometric_mean(_batch_ms(context, HISTORY, (1, 4, 16), rounds=3).values())
                ms[replace(trial, threads=count)] = timed * (1 if flash_attention else WITHOUT_FLASH_HANDICAP)
    return _fastest(ms, tuning)


def _fastest(ms: Mapping[Tuning, float], default: Tuning) -> Tuning:
    best = min(ms, key=ms.__getitem__)
    return best if ms[best] < CLEARLY_BETTER * ms[default] else default


def _context(model: Model, tuning: Tuning, size: int) -> Context:
    context = Context(model, size, 1, tuning.threads or 1, tuning.batch, tuning.flash_attention)
    _time(context, 0, 4, logits=True)  # starts the threads
    return context


def _read(context: Context, length: int, batch: int) -> float:
    context.remove(0)
    starts = range(0, length, batch)
    return sum(_time(context, start, min(batch, length - start), logits=False, keep=True) for start in starts)


def _batch_ms(context: Context, history: int, sizes: tuple[int, ...], rounds: int) -> dict[int, float]:
    """The best of interleaved rounds, since noise only ever adds time."""
    timings = [{size: _time(context, history, size, logits=True) for size in sizes} for _ in range(rounds)]
    return {size: round(min(timed[size] for timed in timings), 3) for size in sizes}


def _time(context: Context, start: int, count: int, logits: bool, keep: bool = False) -> float:
    state = context.save(0, partial=True) if context.model.recurrent and start and not keep else None
    # Varied tokens, so that a mixture of experts uses as many of them as it would on real text.
    tokens = [(7919 * (start + index)) % context.model.vocabulary_size for index in range(count)]
    rows = [Row(token, start + index, 0, logits) for index, token in enumerate(tokens)]
    started = time.perf_counter()
    context.decode(rows)
    elapsed = 1000 * (time.perf_counter() - started)
    if state is not None:
        context.restore(0, state, partial=True)
    if not keep:
        context.remove(0, start)
    return elapsed

"""Writes the speed benchmark's figures as a page."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median
from typing import Any

from scripts.figures import hardware, table

PAGE = """# Speed

`aide-daemon serve --starter`, with default settings, beside the servers that people would run instead.
All serve one file, SmolLM2 1.7B at Q4_0, on {hardware} with AVX-512 VNNI, and no GPU.
`llama-server` is compiled for this CPU from the llama.cpp that the worker uses (llama-cpp-python {library}),
and has its default flags unless a row says otherwise. Ollama is conda-forge's CPU build of {ollama}.
[battery.md](battery.md) has the time to passing tests.

```sh
uv run scripts/build_llama_server.sh
export PATH=~/.cache/aide-daemon/llama-server/bin:$PATH
uv run --with nemo-switchyard==0.3.0 python -m scripts.measure_speed
```

## Engines

The servers take turns on each prompt, and are timed at the client, over HTTP. A cell is the median over the
prompts, with the lowest and the highest; Ollama gets only the first prompt. Ratios are to `llama-server`,
prompt by prompt. Above 1, the daemon is ahead.

{table}

- An edit asks for a whole file back with one small change, so nearly all of the reply is a copy. The gain
  shrinks with the share of the reply that is new. The prompts are in `scripts/speed_prompts.py`.
{notes}
- Four conversations run against `llama-server --parallel 4`. Ollama, by default, serves them in turn.
- After a restart the snapshots are still in the system's file cache; `llama-server` reads it all again.
- The engine's memory includes its draft model, which `llama-server` does not load. Both map their files,
  which the system can drop from memory; the second row leaves those out.
- `kernels = false` is how the worker computes on a CPU without AVX-512 VNNI, and on weights that
  [its kernels](../worker.md#kernels) do not take. No such CPU was measured.
- SmolLM3 3B is at Q4_K_M, with thinking off. It has no draft model: none here shares its vocabulary.

## The daemon itself

[latency.md](latency.md) says how these are taken.

{latency}

## What bounds the gain

One token takes as long as the memory needs to deliver the weights, on either side. Drafting can gain at most
what a batch saves over its tokens one at a time. BENCH measured this, with a short context:

{costs}

New text gains less than a copy, since each guess takes a step of the draft model, and more of them are wrong.
With llama.cpp's kernels, other compiler flags and KV types made nothing faster, and turning flash attention
off lost in prefill what it gained in decode.
"""


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float]  # for the same prompts, or one value for all of them
    ollama: Sequence[float]
    target: float
    target_text: str | None = None
    each: bool = False  # the target holds for every prompt, and not for the median

    @property
    def ratios(self) -> list[float]:
        peer = self.peer if len(self.peer) > 1 else [self.peer[0]] * len(self.ours)
        pairs = zip(self.ours, peer, strict=True)
        return [ours / theirs if self.unit == "tok/s" else theirs / ours for ours, theirs in pairs]

    @property
    def met(self) -> bool:
        return (min(self.ratios) if self.each else median(self.ratios)) >= self.target


def with_range(values: Sequence[float], digits: int) -> str:
    if len(values) < 2:
        return "".join(f"{value:,.{digits}f}" for value in values)
    return f"{median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def figures_table(figures: Sequence[Figure]) -> str:
    rows = []
    for figure in figures:
        digits = {"tok/s": 1, "s": 2, "MB": 0}[figure.unit]
        cells = [with_range(values, digits) for values in (figure.ours, figure.peer, figure.ollama)]
        verdict = figure.target_text or figure.target, "yes" if figure.met else "**no**"
        rows.append((f"{figure.name}, {figure.unit}", *cells, with_range(figure.ratios, 2), *verdict))
    return table(("measure", "aide-daemon", "`llama-server`", "Ollama", "ratio", "target", "met"), rows)


def report(figures: Sequence[Figure], notes: Sequence[str], tuning: dict[str, Any], latency: str) -> str:
    costs = {int(size): ms for size, ms in tuning["batch_ms"].items()}
    sizes = sorted(costs)
    cost_rows = [
        ("ms", *(round(costs[size]) for size in sizes)),
        ("gain if every guess is right", *(f"{size * costs[1] / costs[size]:.1f}" for size in sizes)),
    ]
    return PAGE.format(
        hardware=hardware(),
        library=version("llama-cpp-python"),
        ollama=re.findall(r"version is (\S+)", subprocess.getoutput("ollama --version"))[-1],
        table=figures_table(figures),
        notes="\n".join(f"- {note}" for note in notes),
        latency=latency.strip(),
        costs=table(("tokens in the batch", *map(str, sizes)), cost_rows),
    )

"""What the scripts share: reading their records, and writing their figures as Markdown."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from aide_daemon.pool.machine import cpu_name

Row = dict[str, Any]


def read_rows(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ((" ".join(str(cell).split()).replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def share(hits: Sequence[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / max(len(hits), 1):.0%})"


def percentile_99(values: Sequence[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1]


def spread(values: Sequence[float], scale: float = 1, digits: int = 2) -> str:
    """The median, with the quartiles."""
    low, _, high = quantiles(values, n=4, method="inclusive")
    return "{:,.{n}f} ({:,.{n}f} to {:,.{n}f})".format(
        *(scale * v for v in (median(values), low, high)), n=digits
    )


def hardware() -> str:
    return f"{len(os.sched_getaffinity(0))} cores of an {cpu_name()}"

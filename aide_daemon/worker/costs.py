"""What a batch costs by its size, and so how many drafted tokens are worth checking."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median

import numpy as np

# Until they are measured: milliseconds, in any unit. llama.cpp works on four rows at a time, and its
# attention has a faster kernel from 64 rows on.
CPU_SHAPE = {1: 34, 2: 56, 3: 76, 4: 61, 8: 106, 12: 150, 16: 162, 32: 315, 64: 470}
GPU_SHAPE = {1: 34, 2: 37, 3: 41, 4: 45, 8: 60, 12: 70, 16: 76, 32: 95, 64: 130}
KERNEL_SHAPE = {
    1: 34,
    2: 35,
    3: 36,
    4: 37,
    5: 39,
    6: 41,
    8: 46,
    10: 53,
    12: 61,
    16: 77,
    24: 109,
    32: 141,
    64: 270,
}
LARGEST = max(CPU_SHAPE)
PADDING = 3  # rows of filler, at most, that may round a batch up to a size that is cheaper


class BatchCosts:
    """Starts from a measured shape and follows the steps that really run, as costs grow with the context."""

    def __init__(self, shape: Mapping[int, float]) -> None:
        self._sizes = sorted(shape)
        self._shape = np.interp(
            range(LARGEST + 1), self._sizes, [shape[size] for size in self._sizes]
        ).tolist()
        self._ms: list[float] = list(self._shape)
        # Old steps drop out, so a size that once looked slow is tried again.
        self._recent: deque[tuple[int, float]] = deque(maxlen=96)

    @property
    def step_ms(self) -> float:
        return self._ms[1]

    def observe(self, rows: int, ms: float) -> None:
        if rows > LARGEST:
            return
        self._recent.append((rows, ms / self._shape[rows]))
        by_size = defaultdict(list)
        for size, ratio in self._recent:
            by_size[size].append(ratio)
        usual = median(ratio for _, ratio in self._recent)
        self._ms = [ms * usual for ms in self._shape]
        for size, ratios in by_size.items():
            if len(ratios) >= 3:
                self._ms[size] = self._shape[size] * median(ratios)

    def best(self, certain: int, reaches: Sequence[float], wasted_ms: float = 0.0) -> tuple[int, float]:
        """How many drafted tokens to add to `certain` rows, and the tokens per millisecond to expect.

        `reaches` holds each drafted token's chance of being kept, best first. Filler makes up what it lacks.
        """
        if certain > LARGEST:
            return 0, 0.0
        expected = list(accumulate([*reaches, *[0.0] * PADDING], initial=float(certain)))
        options = [0, *(size - certain for size in self._sizes if certain < size < certain + len(expected))]
        rate, count = max((expected[n] / (self._ms[certain + n] + wasted_ms), n) for n in options)
        return count, rate

"""How many threads to compute on, while other programs want the cores too.

The threads meet hundreds of times in each batch, so one that must wait for a core holds up all the others.
Fewer threads are then several times faster. A shorter spin is no cure: it slows a quiet machine.
"""

import math
import os
import time
from collections.abc import Callable

from aide_daemon.run_queue import thread_seconds

WINDOW = 0.25  # seconds of work between verdicts
CROWDED = 0.3  # threads that are waiting for a core, on average
SHORTEST_HOLD, LONGEST_HOLD = 0.5, 8.0  # seconds before more threads are tried again


def seconds_waited() -> float:
    """For a core, by all threads but the one that serves HTTP."""
    pid = os.getpid()
    return sum(seconds.waited for thread, seconds in thread_seconds(pid).items() if thread != pid)


class Threads:
    def __init__(
        self,
        most: int,
        clock: Callable[[], float] = time.monotonic,
        waited: Callable[[], float] = seconds_waited,
    ) -> None:
        self.most = self.count = most
        self._clock, self._waited = clock, waited
        self._hold, self._held_until = SHORTEST_HOLD, 0.0
        self._start_window()

    def resume(self) -> None:
        """Call after a pause or a long batch: neither says how short batches fare."""
        if self._clock() > self._held_until:
            self.count = self.most
        self._start_window()

    def review(self) -> None:
        """Call after each short batch."""
        now = self._clock()
        if self.most == 1 or now - self._since < WINDOW:
            return
        since, waited = self._since, self._waited_before
        self._start_window()
        waiting = (self._waited_before - waited) / (now - since)
        if waiting > CROWDED:
            self.count = max(1, self.count - math.ceil(waiting))
            self._held_until = now + self._hold
            self._hold = min(2 * self._hold, LONGEST_HOLD)
        elif self.count == self.most:
            self._hold = SHORTEST_HOLD
        elif now > self._held_until:
            self.count = min(2 * self.count, self.most)

    def _start_window(self) -> None:
        self._since, self._waited_before = self._clock(), self._waited()

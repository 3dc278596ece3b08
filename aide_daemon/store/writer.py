"""Writes in the background, in order, so that no stream waits for the disk."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")
Write = Callable[[], object]
BACKLOG = 32
GATHER_SECONDS = 0.05


class Writer:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._unfinished: set[Future[object]] = set()
        self._gathered: dict[Callable[[list[Any]], Write], list[Any]] = {}

    def later(self, write: Write) -> None:
        self.hand_over()
        self._submit(write)

    def gather(self, stage: Callable[[list[T]], Write], *items: T) -> None:
        """Items that come within a moment share the write that `stage` makes of them, and so one sync."""
        if not self._gathered:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self.hand_over)
        self._gathered.setdefault(stage, []).extend(items)

    def hand_over(self) -> None:
        gathered, self._gathered = self._gathered, {}
        for stage, items in gathered.items():
            self._submit(stage(items))

    def _submit(self, write: Write) -> None:
        future = self._thread.submit(write)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        future.add_done_callback(_report)

    async def keep_pace(self) -> None:
        """Waits where writes come faster than the disk takes them, so that they cannot pile up."""
        if len(self._unfinished) > BACKLOG:
            await self.now(lambda: None)

    async def now(self, work: Callable[[], T]) -> T:
        """Runs after all earlier writes, and to its end even if the caller hangs up."""
        self.hand_over()
        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(work)))

    def close(self) -> None:
        self.hand_over()
        self._thread.shutdown()


def _report(write: Future[object]) -> None:
    if error := write.exception():
        log.error("A write failed: %s", error)

"""How long a process's threads have had a core, and have waited for one. Only Linux tells."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Seconds(NamedTuple):
    ran: float
    waited: float


def thread_seconds(pid: int) -> dict[int, Seconds]:
    """By thread id."""
    found = {}
    for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            ran, waited, _ = map(int, file.read_text().split())
            found[int(file.parent.name)] = Seconds(ran / 1e9, waited / 1e9)
    return found

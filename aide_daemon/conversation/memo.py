"""Remembers work on messages, so that a growing conversation costs only what is new."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")

ENTRY_OVERHEAD = 600  # bytes of Python objects around a message


class Memo(Generic[Value]):
    """Holds about `budget` bytes in two generations; a hit is one lookup, where an LRU would also reorder."""

    def __init__(self, budget: int) -> None:
        self._generation_size = budget // 2
        self._young: dict[Hashable, Value] = {}
        self._old: dict[Hashable, Value] = {}
        # Apart from the values, so that a hit touches nothing else.
        self._young_sizes: dict[Hashable, int] = {}
        self._old_sizes: dict[Hashable, int] = {}
        self._used = 0

    def get(self, key: Hashable) -> Value | None:
        if (value := self._young.get(key)) is None and (value := self._old.get(key)) is not None:
            self.put(key, value, self._old_sizes.get(key, 0))
        return value

    def recent(self, keys: Iterable[Hashable]) -> list[Value | None]:
        """A quick look for a whole history. Where it gives None, `get` may still find the value."""
        return list(map(self._young.get, keys))

    def put(self, key: Hashable, value: Value, size: int) -> Value:
        cost = size + ENTRY_OVERHEAD
        if cost <= self._generation_size:
            if self._used + cost > self._generation_size:
                self._old, self._old_sizes = self._young, self._young_sizes
                self._young, self._young_sizes, self._used = {}, {}, 0
            self._young[key], self._young_sizes[key] = value, size
            self._used += cost
        return value

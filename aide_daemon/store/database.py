"""Typed records in one SQLite file. Calls block, so the daemon makes them off the event loop."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from aide_daemon.errors import NewerFormat, StorageFailed

FORMAT = 1
T = TypeVar("T")


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        path.touch(mode=0o600)
        with self._failures_named():
            self._db = sqlite3.connect(path, check_same_thread=False, timeout=30)
        with self.transaction() as db:
            (found,) = db.execute("pragma user_version").fetchone()
            if found > FORMAT:
                raise NewerFormat(path, found, FORMAT)
            if found < FORMAT:
                db.execute("pragma journal_mode = wal")
                db.execute(f"pragma user_version = {FORMAT}")
            db.execute("pragma secure_delete = on")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._failures_named(), self._lock, self._db:
            yield self._db

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StorageFailed(
                f"Cannot use {self.path}: {error}. If the disk is full, free some space; "
                "if the file is damaged, move it away."
            ) from error

    def put_all(self, puts: Iterable["Put"]) -> None:
        with self.transaction() as db:
            for put in puts:
                db.execute(f"insert or replace into {put.table} values (?, ?, ?)", put.row)

    def empty_journal(self) -> None:
        """Deleted text is overwritten in the file itself, but lingers in the write-ahead log."""
        with self.transaction() as db:
            db.execute("pragma wal_checkpoint(truncate)")

    def close(self) -> None:
        with self._lock:
            self._db.close()


@dataclass(frozen=True)
class Put:
    """A record as it was at one moment. Calling it stores that, in any thread."""

    database: Database
    table: str
    row: tuple[str, str, float]

    def __call__(self) -> None:
        self.database.put_all([self])


class Table(Generic[T]):
    """Dataclasses of one type as JSON, by key."""

    def __init__(self, database: Database, name: str, kind: type[T]) -> None:
        self._database = database
        self._name = name
        self._codec = TypeAdapter(kind)
        with database.transaction() as db:
            db.execute(f"create table if not exists {name} (key text primary key, value text, updated float)")

    def get(self, key: str) -> T | None:
        return next(iter(self._select("key = ?", key).values()), None)

    def all(self, prefix: str = "") -> dict[str, T]:
        return self._select("key >= ? and key < ?", *_span(prefix))

    def put(self, key: str, value: T) -> None:
        self.staged(key, value)()

    def staged(self, key: str, value: T) -> Put:
        return Put(self._database, self._name, (key, self._codec.dump_json(value).decode(), time.time()))

    def delete(self, key: str) -> None:
        self._delete("key = ?", key)

    def delete_all(self, prefix: str = "") -> None:
        self._delete("key >= ? and key < ?", *_span(prefix))

    def _select(self, where: str, *values: str) -> dict[str, T]:
        with self._database.transaction() as db:
            query = f"select key, value from {self._name} where {where} order by key"
            rows = db.execute(query, values).fetchall()
        return {key: self._codec.validate_json(value) for key, value in rows}

    def _delete(self, where: str, *values: str) -> None:
        with self._database.transaction() as db:
            db.execute(f"delete from {self._name} where {where}", values)


class Series(Generic[T]):
    """Numbered records that belong to a parent, such as the turns of a conversation."""

    def __init__(self, database: Database, name: str, kind: type[T]) -> None:
        self._table = Table(database, name, kind)

    def all(self, parent: str) -> list[T]:
        return list(self._table.all(f"{parent}\n").values())

    def staged(self, parent: str, number: int, value: T) -> Put:
        return self._table.staged(f"{parent}\n{number:08}", value)

    def delete(self, parent: str) -> None:
        self._table.delete_all(f"{parent}\n")


def _span(prefix: str) -> tuple[str, str]:
    return prefix, prefix + "\U0010ffff"

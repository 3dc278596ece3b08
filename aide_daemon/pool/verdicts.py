"""What BENCH measured, kept for as long as it holds."""

from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_64

from aide_daemon.pool.manifest import EngineSpec
from aide_daemon.pool.setup import Setup
from aide_daemon.store.database import Database, Table

# The turn by which runtimes and backends are ranked, in tokens: read, newly written, and copied in an edit.
READ, WRITTEN, COPIED = 1000, 200, 200
# A way must be this much faster to overtake a preferred one. Less is noise, and would reshuffle the pool.
MARGIN = 1.15


@dataclass(frozen=True)
class Verdict:
    runtime: str
    backend: str
    measured_at: float
    error: str | None = None  # why it did not run; then there are no figures
    load_seconds: float | None = None
    prefill_per_second: float | None = None
    tokens_per_second: float | None = None  # of new text
    edit_per_second: float | None = None  # of a reply that copies from its prompt
    memory: int | None = None  # resident bytes of the process, at `context`
    context: int | None = None
    disturbed: bool = False  # other programs kept it waiting for the CPU
    tuning: dict[str, Any] = field(default_factory=dict)  # the runtime's fastest settings, and batch costs

    @property
    def turn_seconds(self) -> float | None:
        if not (self.prefill_per_second and self.tokens_per_second):
            return None
        copying = self.edit_per_second or self.tokens_per_second
        return READ / self.prefill_per_second + WRITTEN / self.tokens_per_second + COPIED / copying

    def beats(self, other: "Verdict") -> bool:
        mine, theirs = self.turn_seconds, other.turn_seconds
        return bool(mine and theirs and mine * MARGIN < theirs and not other.disturbed)


Subject = Setup | EngineSpec  # the latter for an attached engine


class Verdicts:
    def __init__(self, database: Database) -> None:
        self._table = Table(database, "verdicts", tuple[str, Verdict])
        self._stored = self._table.all()

    def get(self, subject: Subject) -> Verdict | None:
        conditions, verdict = self._stored.get(_key(subject), (None, None))
        return verdict if conditions == _conditions(subject) else None

    def is_stale(self, subject: Subject) -> bool:
        return _key(subject) in self._stored and not self.get(subject)

    def put(self, subject: Subject, verdict: Verdict) -> None:
        self._stored[_key(subject)] = (_conditions(subject), verdict)
        self._table.put(_key(subject), self._stored[_key(subject)])


def _key(subject: Subject) -> str:
    if isinstance(subject, EngineSpec):
        return _digest(subject.url, subject.model)
    spec = subject.spec
    flags = spec.args if spec.kernels else (*spec.args, "--no-kernels")
    settings = (spec.threads, spec.gpu_layers, flags, spec.rpc)
    return _digest(str(subject.model.files[0].resolve()), subject.runtime.value, subject.backend, settings)


def _conditions(subject: Subject) -> str:
    if isinstance(subject, EngineSpec):
        return ""
    devices = [gpu.description for gpu in subject.gpus]
    return _digest(subject.model.identity, subject.model.stamp, subject.build.stamp, devices)


def _digest(*values: object) -> str:
    return xxh3_64(repr(values).encode()).hexdigest()

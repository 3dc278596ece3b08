"""The figures of a run: by arm, by phase and split, and between arms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aide_daemon.battery.arms import ROUTED, SINGLE, STOCK, STOCK_FORMATS, alone_key
from aide_daemon.battery.paired import Difference, compare
from aide_daemon.battery.results import Run, Trial
from aide_daemon.routing.phases import Phase

ALL = "all"
OPPOSITES = {"bundle": "full", "notes": "no-notes", "capable-first": "efficient-first"}


@dataclass(frozen=True)
class Count:
    kept: int
    checked: int

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Count":
        checks = [kept for trial in trials for kept in trial.coherence.values()]
        return cls(sum(checks), len(checks))


@dataclass(frozen=True)
class Tally:
    tasks: int
    passed: int
    pass_rate: float
    seconds: float
    seconds_per_green: float | None  # all of the time, failures included, over the tasks passed
    reading_seconds: float
    writing_seconds: float
    gate_seconds: float
    tokens_per_second: float | None
    prefill_per_second: float | None
    replies: int
    switches: int
    coherence: Count
    coherence_after_switch: Count
    errors: int


@dataclass(frozen=True)
class Comparison:
    arm: str
    baseline: str
    split: str
    difference: Difference


def tally(trials: Sequence[Trial]) -> Tally:
    passed, seconds = sum(trial.passed for trial in trials), sum(trial.seconds for trial in trials)
    replies = [reply for trial in trials for reply in trial.replies]
    reading = sum(reply.prompt_ms for reply in replies) / 1000
    writing = sum(reply.predicted_ms for reply in replies) / 1000
    return Tally(
        tasks=len(trials),
        passed=passed,
        pass_rate=passed / len(trials),
        seconds=seconds,
        seconds_per_green=seconds / passed if passed else None,
        reading_seconds=reading,
        writing_seconds=writing,
        gate_seconds=sum(trial.gate_seconds for trial in trials),
        tokens_per_second=sum(reply.predicted_n for reply in replies) / writing if writing else None,
        prefill_per_second=sum(reply.prompt_n for reply in replies) / reading if reading else None,
        replies=len(replies),
        switches=sum(trial.switches for trial in trials),
        coherence=Count.of(trials),
        coherence_after_switch=Count.of([trial for trial in trials if trial.switches]),
        errors=sum(trial.error is not None for trial in trials),
    )


@dataclass(frozen=True)
class Measures:
    """Over the tasks that every arm has done, which in a finished run is all of them."""

    run: Run
    trials: dict[str, dict[str, Trial]]  # by arm, then by task
    tasks: list[str]

    @classmethod
    def of(cls, run: Run) -> "Measures":
        trials = {arm: run.trials_of(key) for arm, key in run.arms.items()}
        return cls(run, trials, [task for task in run.tasks if all(task in done for done in trials.values())])

    @property
    def phases(self) -> dict[Phase, list[str]]:
        groups = {phase: [t for t in self.tasks if self.run.tasks[t].phase is phase] for phase in Phase}
        return {phase: tasks for phase, tasks in groups.items() if tasks}

    @property
    def splits(self) -> dict[str, list[str]]:
        """Empty unless the run has tasks of both."""
        aside = [task for task in self.tasks if self.run.tasks[task].set_aside]
        tuning = [task for task in self.tasks if task not in aside]
        return {"tuning": tuning, "set-aside": aside} if aside and tuning else {}

    def tally(self, arm: str, tasks: Sequence[str] | None = None) -> Tally:
        return tally([self.trials[arm][task] for task in tasks or self.tasks])

    def comparisons(self) -> list[Comparison]:
        return [
            Comparison(
                arm, base, split, compare([(self.trials[arm][t], self.trials[base][t]) for t in tasks])
            )
            for split, tasks in {ALL: self.tasks, **self.splits}.items()
            for arm, key in self.run.arms.items()
            for base in self._baselines(arm)
            if self.run.arms.get(base, key) != key
            # With no pass on either side there is no time to green.
            and any(self.trials[name][task].passed for name in (arm, base) for task in tasks)
        ]

    def _baselines(self, arm: str) -> Iterator[str]:
        key = self.run.arms[arm]
        if arm == SINGLE or key in STOCK_FORMATS:
            yield STOCK
        elif key.startswith(alone_key("")):
            yield SINGLE
        elif key == ROUTED:
            yield from (SINGLE, STOCK)
        elif key != STOCK:
            yield from (OPPOSITES.get(arm, ""), ROUTED, SINGLE)

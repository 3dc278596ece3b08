"""From what the user asked for to a run that has its arms and no trials yet."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil
from xxhash import xxh3_64

from aide_daemon.battery.arms import MAIN_ARMS, SINGLE, Arm, Lineup, fits, is_stock
from aide_daemon.battery.results import Engine, Run, TaskFacts
from aide_daemon.battery.schedule import stint_between_loads
from aide_daemon.battery.task import Task
from aide_daemon.conversation.request import ChatRequest
from aide_daemon.errors import AideError
from aide_daemon.paths import StateDir
from aide_daemon.pool.devices import CPU, GIB, total_memory
from aide_daemon.pool.machine import cpu_name
from aide_daemon.pool.manifest import load_manifest
from aide_daemon.remote import find_daemon
from aide_daemon.routing.phases import Phase
from aide_daemon.routing.roles import route_for_role
from aide_daemon.routing.situation import Situation


@dataclass(frozen=True)
class Order:
    manifest: Path
    tasks: Sequence[Task]
    arms: Sequence[str] = MAIN_ARMS
    candidates: Sequence[Path] = ()
    single: str | None = None
    seed: int = 0
    attempts: int = 6
    command: Sequence[str] = ()  # the options that would repeat it


@dataclass(frozen=True)
class Plan:
    run: Run
    tasks: dict[str, Task]
    arms: dict[str, Arm]  # by key
    challengers: list[Arm]  # the other engines that might pass more than the `single` arm's
    secrets: set[str]  # variables with engines' keys, which no model's code may see


def plan_run(order: Order, state: StateDir) -> Plan:
    lineup = Lineup.of(order.manifest, state)
    named, notes = _named_arms(order, lineup), list(_notes(order, lineup))
    arms = {arm.key: arm for arm in named.values()}
    auditions = SINGLE in named and not order.single
    challengers = [lineup.alone(name) for name in list(lineup.engines)[1:] if auditions]
    resident = _fit_together(arms.values(), lineup)
    policy, facts = lineup.manifest.policy(), tuple(lineup.engines.values())
    situation = Situation(ChatRequest(()), facts, {}, policy)
    tier = next(iter(policy.attempts), policy.default_tier)
    same = (
        [(name, arm.key, arm.description, arm.manifest, len(arm.library)) for name, arm in named.items()],
        [(task.name, task.digest) for task in order.tasks],
        ([it.model for it in facts], order.single, order.seed, order.attempts, version("aide-daemon")),
    )
    run = Run(
        fingerprint=xxh3_64(ascii(same).encode()).hexdigest(),
        command=shlex.join(["aide-daemon", "battery", *order.command]),
        version=version("aide-daemon"),
        hardware=_hardware(lineup),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=order.seed,
        attempts=order.attempts,
        stint=1 if resident else stint_between_loads(len(order.tasks)),
        resident=resident,
        tasks={task.name: TaskFacts(task.phase, task.spec.set_aside) for task in order.tasks},
        arms={name: arm.key for name, arm in named.items()},
        descriptions={arm.key: arm.description for arm in (*arms.values(), *challengers)},
        engines={
            it.id: Engine(lineup.model_name(it.id), lineup.manifest.engines[it.id].roles) for it in facts
        },
        phase_roles=dict(policy.phase_roles),
        first_engines={
            phase: choice.engine.id
            for phase in Phase
            if (choice := route_for_role(situation, phase, tier, facts))
        },
        notes=notes,
    )
    manifests = [lineup.manifest, *map(load_manifest, order.candidates)]
    secrets = {spec.api_key_env for it in manifests for spec in it.engines.values() if spec.api_key_env}
    return Plan(run, {task.name: task for task in order.tasks}, arms, challengers, secrets)


def _named_arms(order: Order, lineup: Lineup) -> dict[str, Arm]:
    arms = {}
    for name in order.arms:
        if name == SINGLE:
            arms[name] = lineup.alone(order.single or next(iter(lineup.engines)))
        elif not (is_stock(name) and lineup.why_no_stock):
            arms[name] = lineup.arm(name)
    for path in order.candidates:
        name = re.sub(r"[^\w.-]", "-", path.stem)
        if name in arms or name in MAIN_ARMS:
            raise AideError(f'A candidate goes by its file\'s name, and "{name}" is taken. Rename {path}.')
        arms[name] = Lineup.of(path, lineup.state).routed(f"candidate-{name}", f"the pool of {path.name}")
    if not arms:
        raise AideError(f"There is no arm to run: {lineup.why_no_stock or '--arms names none'}.")
    return arms


def _notes(order: Order, lineup: Lineup) -> Iterator[str]:
    if lineup.why_no_stock and any(map(is_stock, order.arms)):
        yield f"The stock arm did not run: {lineup.why_no_stock}."
    if order.single and SINGLE in order.arms:
        yield "The single arm's engine was named by --single, and the others were not auditioned."
    for name, plan in lineup.plan.engines.items():
        if plan.facts.down:
            yield f"{name} took no part. {plan.facts.down}"
    if attached := [name for name in lineup.engines if lineup.manifest.engines[name].url]:
        yield f"Attached servers ({', '.join(attached)}) are not restarted, so arms may share their caches."
    if find_daemon(lineup.state):
        yield "Your daemon was running. Its engines hold memory, and any work of theirs is in the timings."


def _fit_together(arms: Iterable[Arm], lineup: Lineup) -> bool:
    room = lineup.plan.budget | {CPU: min(lineup.plan.budget[CPU], psutil.virtual_memory().available)}
    return fits((memory for arm in arms for memory in arm.memory), room)


def _hardware(lineup: Lineup) -> str:
    cpu = f"{psutil.cpu_count()} logical cores of {cpu_name()}"
    gpus = [device for device in lineup.plan.budget if device != CPU] or ["no GPU"]
    return ", ".join([cpu, f"{total_memory() / GIB:.0f} GB", *gpus])

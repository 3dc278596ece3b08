"""The installed runtimes and the devices that each can use.

Native code stays out of the daemon, so child processes are asked, and their answers are kept
until the build, the environment or the boot changes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import psutil

from aide_daemon.errors import AideError
from aide_daemon.pool.children import engine_environment
from aide_daemon.pool.gguf_header import stamp
from aide_daemon.pool.plan import Runtime
from aide_daemon.store.database import Database, Table

CPU = "cpu"
MIB, GIB = 2**20, 2**30
# Without -P, a random.py or numpy/ in the user's current folder would be imported.
WORKER = (sys.executable, "-P", "-m", "aide_daemon.worker")
WORKER_TOOLS = (sys.executable, "-P", "-m", "aide_daemon.worker.tools")
PROBE_SECONDS = 30
CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
DEVICE_VARIABLES = ("GGML_", "VK_", "CUDA_VISIBLE", "HIP_VISIBLE", "ROCR_VISIBLE", "LD_LIBRARY_PATH")
RASTERISER = re.compile("llvmpipe|lavapipe|swiftshader", re.IGNORECASE)
# llama-server does not say which GPUs share system memory, so their names have to.
INTEGRATED = re.compile(
    r"Radeon(\(TM\))? (Graphics|Vega \d|\d{3}M|\d{4}S)|Apple M\d|Adreno|Mali"
    r"|Intel\(R\) (U?HD|Iris|Xe|(Arc\(TM\) )?(1\d0[TV]|Graphics))",
    re.IGNORECASE,
)
LISTED_DEVICE = re.compile(
    r"^ +(?P<name>(?P<kind>[A-Za-z]+)\d*): (?P<text>.+) \((?P<mib>[1-9]\d*) MiB,", re.M
)


@dataclass(frozen=True)
class Device:
    name: str  # as the runtime calls it: Vulkan0, CUDA1
    backend: str
    description: str  # the same under every runtime and backend, so it names the device's budget
    memory: int
    integrated: bool = False

    @property
    def software(self) -> bool:
        return bool(RASTERISER.search(self.description))

    @property
    def memory_pool(self) -> str:
        return CPU if self.integrated or self.software or self.backend == "metal" else self.description


@dataclass(frozen=True)
class Build:
    """One installed runtime."""

    runtime: Runtime
    command: tuple[str, ...]
    stamp: str  # changes with the program or any of its libraries
    version: str = ""
    gpus: tuple[Device, ...] = ()
    features: tuple[str, ...] = ()  # of its CPU code; empty where it does not tell
    flags: frozenset[str] = frozenset()  # that llama-server's --help lists
    problem: str | None = None  # why it cannot run
    timed_out: bool = False  # so the problem may only be a busy machine

    @property
    def backends(self) -> tuple[str, ...]:
        return (*dict.fromkeys(gpu.backend for gpu in self.gpus), CPU)

    def devices(self, backend: str) -> tuple[Device, ...]:
        """Integrated graphics would only hold a discrete card back."""
        found = [gpu for gpu in self.gpus if gpu.backend == backend]
        return tuple([gpu for gpu in found if gpu.memory_pool != CPU] or found[:1])


def find_builds(database: Database, refresh: bool = False) -> dict[Runtime, Build]:
    """The worker, and llama-server where one is on PATH."""
    known = Table(database, "builds", tuple[str, Build])
    settings = sorted(item for item in os.environ.items() if item[0].startswith(DEVICE_VARIABLES))
    # The boot time drifts by a second or so as the clock is set.
    surroundings = repr((settings, psutil.boot_time() // 60))

    def describe(build: Build) -> Build:
        conditions = f"{build.command} {build.stamp} {surroundings}"
        stored = known.get(build.runtime)
        if stored and stored[0] == conditions and not refresh:
            return stored[1]
        try:
            build = PROBES[build.runtime](build)
        except AideError as error:
            timed_out = isinstance(error.__cause__, subprocess.TimeoutExpired)
            return replace(build, problem=str(error), timed_out=timed_out)
        known.put(build.runtime, (conditions, build))
        return build

    with ThreadPoolExecutor() as threads:
        return {build.runtime: build for build in threads.map(describe, _installed())}


def total_memory() -> int:
    """System memory, or a container's share of it."""
    limits = (path.read_text().strip() for path in CGROUP_LIMITS if path.exists())
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def default_budget(builds: Iterable[Build]) -> dict[str, int]:
    """Bytes for engines, by device. From totals and never from what is free now, so that plans hold still."""
    total = total_memory()
    budget = {CPU: total - min(total // 5, 8 * GIB)}
    for gpu in (gpu for build in builds for gpu in build.gpus if gpu.memory_pool != CPU):
        budget[gpu.memory_pool] = gpu.memory - min(gpu.memory // 8, GIB)
    return budget


def ask(command: Sequence[str], check: bool = True) -> subprocess.CompletedProcess[str]:
    name = " ".join(command)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=engine_environment(),
            timeout=PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AideError(f"`{name}` did not run: {error}") from error
    if check and done.returncode:
        raise AideError(f"`{name}` ended with code {done.returncode}: {done.stderr[-300:].strip()}")
    return done


def check_rpc_servers(command: Sequence[str]) -> None:
    """llama-server passes over one that it cannot use, and would load those layers into our memory."""
    named = command[command.index("--rpc") + 1]
    listing = ask([command[0], "--rpc", named, "--list-devices"]).stdout
    found = {device.description for device in parse_devices(listing)}
    if missing := [endpoint for endpoint in named.split(",") if endpoint not in found]:
        raise AideError(
            f"No RPC server answers at {', '.join(missing)}. "
            "Start ggml-rpc-server there, from the same llama.cpp as llama-server."
        )


def _installed() -> list[Build]:
    package = find_spec("llama_cpp")
    own = Path(package.origin).with_name("lib") if package and package.origin else None
    folder = os.environ.get("LLAMA_CPP_LIB_PATH") or own
    kernels = sorted(Path(__file__).parent.parent.glob("worker/kernels/*.py"))
    builds = [Build(Runtime.EMBEDDED, WORKER, stamp([*_libraries(Path(folder)), *kernels] if folder else ()))]
    if found := shutil.which("llama-server"):
        program = Path(found).resolve()
        files = [program, *_libraries(program.parent), *_libraries(program.parent.parent / "lib")]
        builds.append(Build(Runtime.LLAMA_SERVER, (str(Path(found).absolute()),), stamp(files)))
    return builds


def _libraries(folder: Path) -> list[Path]:
    return sorted(file for name in ("*ggml*", "libllama*") for file in folder.glob(name) if file.is_file())


def _probe_worker(build: Build) -> Build:
    answer = json.loads(ask([*WORKER_TOOLS, "devices"]).stdout)
    gpus = (
        Device(row["name"], row["backend"], row["description"], row["memory_total"], row["kind"] == "igpu")
        for row in answer["devices"]
        if row["kind"] in ("gpu", "igpu")
    )
    return replace(build, version=answer["library"], gpus=_numbered(gpus), features=tuple(answer["features"]))


def _probe_server(build: Build) -> Build:
    usage = ask([*build.command, "--help"]).stdout
    version = ask([*build.command, "--version"])
    listing = ask([*build.command, "--list-devices"], check=False)
    # It tells its CPU features only on the way to loading a model.
    no_model = ["--verbose", "--model", os.devnull, "--host", "127.0.0.1", "--port", "0"]
    start = ask([*build.command, *no_model], check=False)
    release = re.search(r"^version: (.+)", version.stdout + version.stderr, re.M)
    features = re.search(r"system_info: .*", start.stdout + start.stderr)
    return replace(
        build,
        version=release[1] if release else "",
        gpus=parse_devices(listing.stdout),
        features=tuple(re.findall(r"\b([A-Z][A-Z0-9_]+) = 1\b", features[0] if features else "")),
        flags=parse_flags(usage),
    )


def parse_devices(listing: str) -> tuple[Device, ...]:
    return _numbered(
        Device(
            name=row["name"],
            backend={"mtl": "metal"}.get(row["kind"].lower(), row["kind"].lower()),
            description=row["text"],
            memory=int(row["mib"]) * MIB,
            integrated=bool(INTEGRATED.search(row["text"])),
        )
        for row in LISTED_DEVICE.finditer(listing)
    )


def parse_flags(usage: str) -> frozenset[str]:
    heads = re.findall(r"^((?:--?\w[\w.-]*,? *)+)(?!.*has been removed)", usage, re.M)
    return frozenset(flag for head in heads for flag in re.findall(r"-[\w.-]+", head))


def _numbered(gpus: Iterable[Device]) -> tuple[Device, ...]:
    """Two cards of one make get budgets of their own."""
    seen: Counter[tuple[str, str]] = Counter()
    devices = []
    for gpu in gpus:
        seen[gpu.backend, gpu.description] += 1
        nth = seen[gpu.backend, gpu.description]
        devices.append(gpu if nth == 1 else replace(gpu, description=f"{gpu.description} #{nth}"))
    return tuple(devices)


PROBES: Mapping[Runtime, Callable[[Build], Build]] = {
    Runtime.EMBEDDED: _probe_worker,
    Runtime.LLAMA_SERVER: _probe_server,
}

"""The command that starts an engine, for the worker and for llama-server."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from aide_daemon.errors import AideError
from aide_daemon.loopback import is_loopback
from aide_daemon.pool.devices import CPU, MIB, Build
from aide_daemon.pool.manifest import EngineSpec
from aide_daemon.pool.memory import CHECKPOINTS, batch_size, estimate, prompt_cache
from aide_daemon.pool.plan import Launch, Runtime
from aide_daemon.pool.setup import RPC, Setup

# How llama-server may draft from the prompt: tokens to match, and tokens to draft. BENCH picks one.
SPECULATION = {"short": (4, 15), "long": (8, 47), "off": None}
DEFAULT_SPECULATION = "short"

REQUIRED_FLAGS = ("--api-key-file", "--jinja", "--device")
# What the plan depends on, so that `args` may not change it behind its back.
RESERVED_FLAGS = {
    ("-m", "--model"): "Use `path`.",
    ("-c", "--ctx-size", "--kv-unified-per-slot"): "Use `context`.",
    ("-np", "--parallel"): "Use `slots`.",
    ("-ngl", "--gpu-layers", "--n-gpu-layers"): "Use `gpu_layers`.",
    ("-md", "--model-draft", "--spec-draft-model"): "Use `draft`.",
    ("-mm", "--mmproj"): "Use `mmproj`.",
    ("--rpc",): "Use `rpc`.",
    ("--host", "--port", "--api-key", "--api-key-file"): "The daemon sets it.",
}


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    budget: int


def launch(setup: Setup, snapshots: Snapshots | None = None) -> Launch:
    words = _worker_words(setup, snapshots) if setup.runtime is Runtime.EMBEDDED else _server_words(setup)
    return Launch(
        runtime=setup.runtime,
        backend=setup.backend,
        command=(*setup.build.command, *map(str, words)),
        context=setup.context,
        memory=estimate(setup),
        devices=frozenset(_computing_devices(setup)),
        slots=setup.slots,
        stamp=" ".join(part.stamp for part in (setup.model, setup.build, setup.draft) if part),
    )


def check_server(build: Build, spec: EngineSpec) -> None:
    """Refuses what the installed llama-server would stop at."""
    name = f"{build.command[0]} (version {build.version})"
    if missing := [flag for flag in REQUIRED_FLAGS if flag not in build.flags]:
        raise AideError(f"{name} is too old: it lacks {', '.join(missing)}. Install a current llama.cpp.")
    if spec.rpc and "--rpc" not in build.flags:
        raise AideError(f"{name} was built without RPC. Build it with -DGGML_RPC=ON.")
    for word in filter(re.compile("--?[A-Za-z]").match, spec.args):
        flag = word.replace("_", "-")
        for flags, advice in RESERVED_FLAGS.items():
            if flag in flags:
                raise AideError(f"`args` cannot have {word}. {advice}")
        if re.search(r"[\s=]", flag):
            raise AideError(f'`args` has "{word}". Give a flag and its value as two entries.')
        if flag not in build.flags:
            from rapidfuzz import process  # slow to import, and every listing comes through here

            closest = process.extractOne(flag, sorted(build.flags), score_cutoff=75)
            advice = f"Did you mean {closest[0]}?" if closest else "See its --help."
            raise AideError(f"`args` has {word}, which {name} does not know. {advice}")


def placement_words(setup: Setup) -> Iterator[object]:
    """Where the worker, or its measuring tool, is to put the model."""
    yield from ("--model", setup.model.files[0], "--backend", setup.backend)
    if setup.backend != CPU:
        yield from ("--gpu-layers", setup.gpu_layers)
    if setup.spec.threads:
        yield from ("--threads", setup.spec.threads)
    if not setup.spec.kernels:
        yield "--no-kernels"


def _worker_words(setup: Setup, snapshots: Snapshots | None) -> Iterator[object]:
    yield from placement_words(setup)
    yield from ("--context", setup.context, "--slots", setup.slots)
    if snapshots:
        yield from ("--snapshots", snapshots.folder, "--snapshot-budget", snapshots.budget)
    if setup.draft:
        yield from ("--draft-model", setup.draft.files[0])
    if setup.tuning:
        yield from ("--tuning", json.dumps(setup.tuning, sort_keys=True))


def _server_words(setup: Setup) -> Iterator[object]:
    spec = setup.spec

    def if_known(*spellings: tuple[object, ...]) -> tuple[object, ...]:
        return next((words for words in spellings if words[0] in setup.build.flags), ())

    yield from ("--model", setup.model.files[0], "--jinja")
    yield from ("--ctx-size", setup.context * setup.slots, "--parallel", setup.slots)
    if setup.backend == RPC:
        yield from ("--rpc", ",".join(spec.rpc))
    else:
        yield from ("--device", ",".join(gpu.name for gpu in setup.gpus) or "none")
        if len(setup.gpus) > 1:
            yield from ("--tensor-split", ",".join(str(gpu.memory // MIB) for gpu in setup.gpus))
    yield from ("--n-gpu-layers", setup.gpu_layers)
    if spec.threads:
        yield from ("--threads", spec.threads)
    if spec.mmproj:
        yield from ("--mmproj", spec.mmproj)
        yield from if_known(("--no-mmproj-offload",)) if not setup.gpus else ()
    yield from if_known(("--cache-ram", prompt_cache(setup) // MIB))
    yield from if_known(("--ctx-checkpoints", CHECKPOINTS))
    yield from if_known(("--fit", "off"))
    if not setup.accelerated:
        # It notices a hang-up only between batches, and a CPU gains nothing from the default of 2,048.
        yield from if_known(("--batch-size", batch_size(setup)))
    # Weights that are mapped and then repacked take their memory twice.
    yield from if_known(("--load-mode", "none"), ("--no-mmap",))
    yield from if_known(("--no-context-shift",))
    yield from if_known(("--no-ui",), ("--no-webui",))
    yield from if_known(("--offline",))
    yield from _speculation_words(setup)
    yield from spec.args


def can_pick_speculation(setup: Setup) -> bool:
    return (
        "--spec-ngram-simple-size-n" in setup.build.flags
        and setup.argument("--spec-type", "--spec-default") is None
    )


def _speculation_words(setup: Setup) -> Iterator[object]:
    kinds = []
    ngram = SPECULATION.get(setup.tuning.get("speculation", DEFAULT_SPECULATION))
    if ngram and can_pick_speculation(setup):
        kinds.append("ngram-simple")
        yield from ("--spec-ngram-simple-size-n", ngram[0], "--spec-ngram-simple-size-m", ngram[1])
    if setup.draft:
        kinds.append("draft-simple")
        yield from ("--model-draft", setup.draft.files[0])
        yield from ("--gpu-layers-draft", len(setup.draft.layers) + 1 if setup.gpu_layers else 0)
    if kinds and can_pick_speculation(setup):
        yield from ("--spec-type", ",".join(kinds))


def _computing_devices(setup: Setup) -> Iterator[str]:
    if setup.gpu_layers < setup.all_layers:
        yield CPU
    for gpu in setup.gpus:
        yield CPU if gpu.software else gpu.description
    if setup.backend == RPC:
        for endpoint in setup.spec.rpc:
            yield CPU if is_loopback(f"http://{endpoint}") else endpoint

"""Puts an engine together from a model file."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from aide_daemon.errors import EngineFailed
from aide_daemon.worker import draft_model, native
from aide_daemon.worker.costs import BatchCosts
from aide_daemon.worker.draft_model import DraftModel
from aide_daemon.worker.engine import Engine
from aide_daemon.worker.native import Context, Model, Row
from aide_daemon.worker.prefix_cache import PrefixCache
from aide_daemon.worker.prompts import Prompts
from aide_daemon.worker.snapshots import Snapshots
from aide_daemon.worker.threads import Threads
from aide_daemon.worker.tuning import Tuning, default_threads, usual_shape

log = logging.getLogger(__name__)

DEFAULT_CONTEXT = 8192
# With plain attention a sequence costs no memory of its own, so more conversations can stay cached.
SPARE_SEQUENCES = 8


@dataclass(frozen=True)
class Options:
    model: Path
    context: int | None = None
    slots: int = 4
    threads: int | None = None
    backend: str = "auto"
    gpu_layers: int = -1
    snapshots: Path | None = None
    snapshot_budget: int = 8 << 30
    draft_model: Path | None = None
    drafting: bool = True
    kernels: bool = True
    tuning: Tuning = field(default_factory=Tuning)


def load(options: Options) -> tuple[Prompts, Engine]:
    tuning = options.tuning
    threads = options.threads or tuning.threads or default_threads()
    kernels = options.kernels and tuning.kernels
    native.devices()  # starts the library, which two threads must not do at once
    with ThreadPoolExecutor(1) as beside:
        wants_draft = options.draft_model if options.drafting else None
        small = beside.submit(Model, wants_draft, options.backend, -1, kernels) if wants_draft else None
        model = Model(options.model, options.backend, options.gpu_layers, kernels)
        size = options.context or min(model.trained_context or DEFAULT_CONTEXT, DEFAULT_CONTEXT)
        preparing = beside.submit(Prompts, model, size)
        sequences = options.slots + (0 if model.recurrent or model.window else SPARE_SEQUENCES)
        context = Context(model, size, sequences, threads, tuning.batch, tuning.flash_attention)
        prompts = preparing.result()
    # A model that cannot compute fails now, and the first request finds its threads started.
    context.decode([Row(0, 0, 0, True)])
    context.remove(0)
    cache = PrefixCache(context, _snapshots(options, model))
    costs = BatchCosts(tuning.batch_ms or usual_shape(model)) if options.drafting else None
    drafts = _draft_model(small, options, prompts, threads) if small else None
    return prompts, Engine(context, cache, options.slots, Threads(threads), costs, drafts)


def _snapshots(options: Options, model: Model) -> Snapshots | None:
    if not options.snapshots:
        return None
    # RoPE and the shape come from the file, and the KV type is the library's default.
    identity = (model.file_identity, native.LIBRARY, model.on_cpu, options.tuning.flash_attention)
    try:
        return Snapshots(options.snapshots, repr(identity), options.snapshot_budget)
    except OSError as error:
        log.warning("Running without snapshots: %s", error)
        return None


def _draft_model(
    loading: Future[Model], options: Options, prompts: Prompts, threads: int
) -> DraftModel | None:
    try:
        model = loading.result()
        pieces = prompts.vocabulary.pieces
        # Models of one family pad their vocabularies to different sizes.
        shared = range(min(len(pieces), model.vocabulary_size))
        different = sum(model.piece(token) != pieces[token] for token in shared)
        if model.recurrent or model.window or different + abs(len(pieces) - model.vocabulary_size) > 256:
            model.close()
            raise EngineFailed("It needs the same vocabulary, and plain attention.")
        context = Context(model, draft_model.CONTEXT, 1, threads, draft_model.RECENT, flash_attention=True)
        return DraftModel(context, len(shared))
    except EngineFailed as error:
        log.warning("Running without the draft model %s. %s", options.draft_model, error)
        return None

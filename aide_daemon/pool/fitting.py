"""The context and the GPU layers with which a model fits a budget. No I/O."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from aide_daemon.errors import AideError
from aide_daemon.pool.devices import CPU, GIB, MIB
from aide_daemon.pool.memory import estimate
from aide_daemon.pool.setup import RPC, Setup

Budget = Mapping[str, int]

# The limits on a context that the manifest leaves open. A lower one is taken to keep the whole pool loaded.
CEILINGS = (32768, 16384, 8192)
SPILLED_CEILING = 16384  # each token of cache pushes more weights off the GPU
SMALLEST_CONTEXT, CONTEXT_STEP = 2048, 256


class DoesNotFit(AideError):
    pass


def fit(setup: Setup, budget: Budget, ceiling: int = CEILINGS[0]) -> Setup:
    """Sets `context` and `gpu_layers`, and gives up an automatic draft model that would crowd them."""
    if not setup.draft or setup.spec.draft != "auto":
        return _fit(setup, budget, ceiling)
    alone = _fit(replace(setup, draft=None), budget, ceiling)
    with suppress(DoesNotFit):
        both = _fit(setup, budget, ceiling)
        if both.gpu_layers == alone.gpu_layers and both.context >= min(alone.context, CEILINGS[-1]):
            return both
    return alone


def choose_ceilings(setups: Sequence[Setup], budget: Budget) -> dict[str, int]:
    """By device: the highest at which all engines stay loaded, or else the pinned ones and any other."""
    everyone: dict[str, int] = {}
    pinned_and_one: dict[str, int] = {}
    for ceiling in CEILINGS:
        total, pinned, largest = Counter[str](), Counter[str](), Counter[str]()
        for setup in setups:
            need = Counter(estimate(fit(setup, budget, ceiling)))
            total += need
            if setup.spec.pin:
                pinned += need
            else:
                largest |= need
        for device, room in budget.items():
            if total[device] <= room:
                everyone.setdefault(device, ceiling)
            if pinned[device] + largest[device] <= room:
                pinned_and_one.setdefault(device, ceiling)
    return dict.fromkeys(budget, CEILINGS[-1]) | pinned_and_one | everyone


def wanted_context(setup: Setup, ceiling: int) -> int:
    wanted = setup.spec.context or ceiling
    stretched = setup.spec.context and setup.argument("--rope-scaling", "--rope-scale", "--rope-freq-scale")
    return wanted if stretched else min(wanted, setup.model.trained_context or wanted)


def size_text(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= 10 * GIB else f"{size / MIB:,.0f} MiB"


def _fit(setup: Setup, budget: Budget, ceiling: int) -> Setup:
    wanted = wanted_context(setup, ceiling)
    contexts = [wanted] if setup.spec.context else _contexts(wanted, SMALLEST_CONTEXT)
    layers = setup.all_layers if setup.spec.gpu_layers is None else setup.spec.gpu_layers
    whole = replace(setup, gpu_layers=0 if setup.backend == CPU else min(layers, setup.all_layers))
    may_spill = setup.backend not in (CPU, RPC) and setup.spec.gpu_layers is None

    def on_gpu(context: int) -> Setup:
        return replace(whole, context=context)

    def spilled(context: int) -> Setup:
        return _spill(on_gpu(context), budget) if may_spill else on_gpu(context)

    roomy = [context for context in contexts if context >= min(wanted, CEILINGS[-1])]
    modest = [context for context in contexts if context <= SPILLED_CEILING] or contexts
    if found := _largest(roomy, on_gpu, budget) or _largest(modest, spilled, budget):
        return found

    smallest = spilled(contexts[0])
    device, need = next(iter(_excess(smallest, budget).items()))
    smaller = _largest(_contexts(contexts[0], CONTEXT_STEP), spilled, budget)
    advice = f"Set context = {smaller.context}, which fits" if smaller else "Choose a smaller quantisation"
    memory, key = ("system memory", "memory") if device == CPU else (device, "gpu_memory")
    raise DoesNotFit(
        f"With a context of {smallest.context} it needs {size_text(need)} of {memory}, where "
        f"{size_text(budget[device])} are allowed; its weights take {size_text(setup.model.size)}. "
        f"{advice}, or raise `{key}` under [pool]."
    )


def _contexts(highest: int, lowest: int) -> list[int]:
    return [*range(lowest, highest, CONTEXT_STEP), highest]


def _largest(contexts: Sequence[int], make: Callable[[int], Setup], budget: Budget) -> Setup | None:
    if contexts and not _excess(largest := make(contexts[-1]), budget):  # as mostly, which spares the search
        return largest
    fitting = bisect_left(contexts, True, key=lambda context: bool(_excess(make(context), budget)))
    return make(contexts[fitting - 1]) if fitting else None


def _spill(setup: Setup, budget: Budget) -> Setup:
    """Keeps as many layers on the GPU as fit there, and at least one."""

    def overflows(layers: int) -> bool:
        return any(device != CPU for device in _excess(replace(setup, gpu_layers=layers), budget))

    return replace(setup, gpu_layers=bisect_left(range(2, setup.all_layers + 1), True, key=overflows) + 1)


def _excess(setup: Setup, budget: Budget) -> dict[str, int]:
    return {device: need for device, need in estimate(setup).items() if need > budget[device]}

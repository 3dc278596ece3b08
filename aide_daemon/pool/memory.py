"""The bytes that an engine needs on each device, from the GGUF header alone."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate

from aide_daemon.pool.devices import CPU, GIB, MIB
from aide_daemon.pool.gguf_header import ModelHeader
from aide_daemon.pool.plan import Runtime
from aide_daemon.pool.setup import RPC, Setup

BATCH = 512
CELL_PADDING = 256
WORKER_DRAFT_CONTEXT = 768  # it guesses from the recent tokens only
CHECKPOINTS = 3  # of state that cannot be rolled back; llama-server's default is 32 for each slot
MAX_PROMPT_CACHE = 2 * GIB
PROCESS = {Runtime.EMBEDDED: 80 * MIB, Runtime.LLAMA_SERVER: 25 * MIB}
KERNELS = 110 * MIB  # Numba, in a worker on a CPU that can run its kernels
GPU_DRIVER = 200 * MIB
BYTES_PER_TOKEN_OF_VOCABULARY = 300
CACHE_BITS = {"f32": 32, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5}

# Every nth layer sees the whole context and the others a window, where the file does not say which.
FULL_ATTENTION_EVERY = {
    "afmoe": 4,
    "cohere2": 4,
    "exaone4": 4,
    "exaone-moe": 4,
    "gemma2": 2,
    "gemma3": 6,
    "gemma3n": 5,
    "gpt-oss": 2,
    "mellum": 4,
    "olmo2": 4,
    "plamo3": 8,
}


def estimate(setup: Setup) -> dict[str, int]:
    """By device, with the caches full."""
    need = _model(setup)
    if setup.draft:
        layers = len(setup.draft.layers) + 1 if setup.gpu_layers else 0
        draft = replace(setup, model=setup.draft, gpu_layers=layers)
        if setup.runtime is Runtime.EMBEDDED:
            draft = replace(draft, context=WORKER_DRAFT_CONTEXT, tuning={})
        need += _model(draft)
    need[CPU] += PROCESS[setup.runtime] + (GPU_DRIVER if setup.gpus else 0)
    is_able = setup.runtime is Runtime.EMBEDDED and "AVX512_VNNI" in setup.build.features and not setup.gpus
    if is_able and setup.spec.kernels and setup.tuning.get("kernels", True):
        need[CPU] += KERNELS
    need[CPU] += reserve(setup)
    if setup.spec.mmproj:
        # Its buffers are about as large as its weights.
        need[setup.gpus[0].memory_pool if setup.gpus else CPU] += 2 * setup.spec.mmproj.stat().st_size
    del need[RPC]
    return dict(need)


def reserve(setup: Setup) -> int:
    """The part of the estimate that fills only as conversations come and go."""
    saved_prompts = prompt_cache(setup) if setup.runtime is Runtime.LLAMA_SERVER else 0
    return saved_prompts + CHECKPOINTS * _checkpoint(setup)


def prompt_cache(setup: Setup) -> int:
    """Room for llama-server to set one whole conversation aside while it serves another."""
    if (given := setup.argument("--cache-ram", "-cram")) and given.isdecimal():
        return int(given) * MIB
    one_slot = sum(_cache(setup, layer) for layer in range(len(setup.model.layers))) // setup.slots
    return min(_round_up(one_slot, MIB), MAX_PROMPT_CACHE)


def _model(setup: Setup) -> Counter[str]:
    model = setup.model
    *homes, output_home = _homes(setup)
    need = Counter({CPU: model.size + model.vocabulary_size * BYTES_PER_TOKEN_OF_VOCABULARY})
    for index, (layer, home) in enumerate(zip(model.layers, homes, strict=True)):
        need[CPU] -= layer.size
        need[home] += layer.size + _cache(setup, index)
    need[CPU] -= model.output_size
    # The embedding stays in system memory, so a GPU needs a copy of one that is also the output.
    need[output_home] += model.output_size or (model.embedding_size if output_home != CPU else 0)
    for home in {*homes, output_home}:
        need[home] += _buffers(setup)
    if output_home != CPU:
        # Reserved for a whole batch of logits. System memory pays only for the rows in use.
        need[output_home] += batch_size(setup) * model.vocabulary_size * 4
    return need


def _homes(setup: Setup) -> list[str]:
    """The device of each layer and of the output. GPUs share theirs in proportion to their memory."""
    offloaded = min(setup.gpu_layers, setup.all_layers)
    homes = [CPU] * (setup.all_layers - offloaded)
    if setup.backend == RPC:
        return homes + [RPC] * offloaded
    bounds = list(zip(setup.gpus, accumulate(gpu.memory for gpu in setup.gpus), strict=True))
    for index in range(offloaded):
        homes.append(next(gpu.memory_pool for gpu, end in bounds if index * bounds[-1][1] < end * offloaded))
    return homes


def batch_size(setup: Setup) -> int:
    given = setup.argument("-ub", "--ubatch-size") or ""
    return int(given if given.isdecimal() else setup.tuning.get("batch", BATCH))


def _buffers(setup: Setup) -> int:
    """One batch's activations and attention mask; without flash attention, all its scores too."""
    number = setup.model.number
    experts = number("expert_used_count") * (
        number("expert_feed_forward_length") + number("embedding_length")
    )
    widest = max(number("feed_forward_length"), experts, 2 * number("ssm.inner_size"))
    scores = 2 if setup.tuning.get("flash_attention", True) else 4 * (1 + number("attention.head_count"))
    mask = scores * setup.context if any(layer.attends for layer in setup.model.layers) else 0
    return batch_size(setup) * (4 * (3 * widest + 4 * number("embedding_length")) + mask)


def _cache(setup: Setup, layer: int) -> int:
    model = setup.model
    cells = _round_up(setup.context, CELL_PADDING)
    streams, sharing = (1, setup.slots) if setup.runtime is Runtime.EMBEDDED else (setup.slots, 1)
    if slides(model, layer) and setup.argument("--swa-full") is None:
        window = model.number("attention.sliding_window")
        cells = _round_up(min(cells, window * sharing + batch_size(setup)), CELL_PADDING)
    return streams * cells * _cell(setup, layer) + setup.slots * _state(model, layer)


def _checkpoint(setup: Setup) -> int:
    model = setup.model
    window = min(model.number("attention.sliding_window"), setup.context)
    return setup.slots * sum(
        _state(model, layer) + slides(model, layer) * window * _cell(setup, layer)
        for layer in range(len(model.layers))
    )


def slides(model: ModelHeader, layer: int) -> bool:
    if not model.number("attention.sliding_window"):
        return False
    every = model.shape.get(
        "attention.sliding_window_pattern", FULL_ATTENTION_EVERY.get(model.architecture, 1)
    )
    if isinstance(every, tuple):
        return bool(model.number("attention.sliding_window_pattern", layer))
    return every == 0 or layer % every < every - 1


def _cell(setup: Setup, layer: int) -> int:
    """Bytes of keys and values for one token."""
    model = setup.model
    heads = model.number("attention.head_count", layer)
    borrows = layer >= len(model.layers) - model.number("attention.shared_kv_layers")
    if not model.layers[layer].attends or not heads or borrows:
        return 0

    def width(part: str, *flags: str) -> float:
        length = model.number(f"attention.{part}_length", default=model.number("embedding_length") // heads)
        if slides(model, layer):
            length = model.number(f"attention.{part}_length_swa", default=length)
        return length * CACHE_BITS.get(setup.argument(*flags) or "", 16) / 8

    # Latent attention derives its values from the keys.
    values = 0 if model.number("attention.key_length_mla") else width("value", "-ctv", "--cache-type-v")
    keys = width("key", "-ctk", "--cache-type-k")
    return round(model.number("attention.head_count_kv", layer, default=heads) * (keys + values))


def _state(model: ModelHeader, layer: int) -> int:
    """Bytes that a recurrent layer keeps for one sequence, whatever its length."""
    if not model.layers[layer].recurrent:
        return 0
    number = model.number
    inner, state = number("ssm.inner_size"), number("ssm.state_size")
    convolution = max(number("ssm.conv_kernel") - 1, 0) * (inner + 2 * number("ssm.group_count") * state)
    rwkv = number("embedding_length") * number("wkv.head_size")
    delta = number("attention.head_count", layer) * number("kda.head_dim") ** 2
    return 4 * (convolution + inner * state + rwkv + delta)


def _round_up(value: int, step: int) -> int:
    return value + -value % step

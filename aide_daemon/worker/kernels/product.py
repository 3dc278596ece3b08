"""Multiplies a matrix of quantised weights by a batch of tokens.

Each weight is fetched and unpacked once for up to 64 tokens, so a few tokens cost about as much as one.
A token's sums are taken in the same order whatever the batch and the number of threads.
"""

from numba import types

from aide_daemon.worker.kernels.formats import codes, layout, scale_and_minimum
from aide_daemon.worker.kernels.structs import Tensor, tensor_at, workshop_at
from aide_daemon.worker.kernels.vectors import (
    LANES,
    VECTOR,
    Ints,
    add_products,
    atomic_add,
    atomic_load,
    floats,
    inlined,
    ints,
    larger_ints,
    largest_int,
    load_float,
    load_floats,
    load_int,
    load_ints,
    multiply_add,
    prefetch,
    rounded,
    store,
    store_bytes,
    store_float,
    store_int,
    sum_ints,
    to_floats,
    transpose,
)

PANEL = 2 * LANES  # rows at a time
TILE = 64  # tokens at a time
STRIPE = 1024  # weights of a row that are transposed at a time, at most
SUMS, COLUMNS = TILE * 2 * VECTOR, 18 * LANES * VECTOR  # bytes: for a panel, and for half of its stripe
SCRATCH = SUMS + 2 * COLUMNS
TRAILER = 8  # after a group's quantised inputs: their scale, and their sum

_yield_core = types.ExternalFunction("sched_yield", types.intc())


@inlined
def count_tokens(inputs: Tensor) -> int:
    return int(inputs.shape[1] * inputs.shape[2])


@inlined
def multiply(kind: int, node: int, thread: int, threads: int, workshop: int) -> None:
    result, shop = tensor_at(node), workshop_at(workshop)
    weights, inputs = tensor_at(result.sources[0]), tensor_at(result.sources[1])
    size = layout(kind)[2]
    tokens, groups, panels = count_tokens(inputs), inputs.shape[0] // size, weights.shape[1] // PANEL
    token_bytes, scratch = groups * (size + TRAILER), shop.scratch + thread * shop.scratch_size

    for token in range(tokens):
        sequence, place = divmod(token, inputs.shape[1])
        source = inputs.data + place * inputs.strides[1] + sequence * inputs.strides[2]
        first = token // TILE * TILE
        tile, count = shop.shared + first * token_bytes, min(TILE, tokens - first)
        for group in range(groups * thread // threads, groups * (thread + 1) // threads):
            target = tile + (group * count + token - first) * (size + TRAILER)
            _quantize(kind, target, source + 4 * size * group)
    _meet(workshop, threads)

    for first in range(0, tokens, TILE):
        tile, count = shop.shared + first * token_bytes, min(TILE, tokens - first)
        for panel in range(panels * thread // threads, panels * (thread + 1) // threads):
            row_bytes = weights.strides[1]
            _panel(kind, scratch, weights.data + panel * PANEL * row_bytes, row_bytes, tile, count)
            for token in range(count):
                target = result.data + (first + token) * result.strides[1] + 4 * PANEL * panel
                store(target, load_floats(scratch + 2 * VECTOR * token))
                store(target + VECTOR, load_floats(scratch + 2 * VECTOR * token + VECTOR))


@inlined
def _quantize(kind: int, target: int, source: int) -> None:
    _, _, size, zero = layout(kind)
    # Without their signs, floats are ordered as their bits are, and what is not a number comes out on top.
    magnitudes = ints(0)
    for part in range(size // LANES):
        magnitudes = larger_ints(magnitudes, load_ints(source + part * VECTOR) & 0x7FFFFFFF)
    store_int(target + size, largest_int(magnitudes))
    scale = load_float(target + size) / 127
    inverse, sums = 1 / scale if scale > 1e-30 else 0.0, ints(0)
    for part in range(size // LANES):
        quantized = rounded(load_floats(source + part * VECTOR) * inverse)
        store_bytes(target + part * LANES, quantized)
        sums += quantized
    store_float(target + size, scale)
    if zero:
        store_int(target + size + 4, -zero * sum_ints(sums))
    else:
        store_float(target + size + 4, -scale * sum_ints(sums))


@inlined
def _meet(arrivals: int, threads: int) -> None:
    everyone = (atomic_add(arrivals, 1) // threads + 1) * threads
    while atomic_load(arrivals) < everyone:
        _yield_core()


@inlined
def _panel(kind: int, sums: int, rows: int, row_bytes: int, inputs: int, tokens: int) -> None:
    block_bytes, groups, size, _ = layout(kind)
    stripe_blocks = STRIPE // size if groups == 1 else 2  # as measured: K-quants do better with fewer
    stripe_bytes, columns = stripe_blocks * block_bytes, sums + SUMS
    # The next panel is fetched meanwhile. The CPU drops requests that come too fast, so with few tokens
    # to work on, up to half of them are made while transposing.
    group_bytes = PANEL * block_bytes // groups
    early = min(max(group_bytes // VECTOR - 2 * tokens, 0), LANES // 2) * VECTOR
    late = group_bytes - group_bytes * early // (LANES * VECTOR)
    for offset in range(0, tokens * 2 * VECTOR, VECTOR):
        store(sums + offset, floats(0))
    for stripe in range(0, row_bytes, stripe_bytes):
        length, ahead = min(stripe_bytes, row_bytes - stripe), rows + PANEL * (row_bytes + stripe)
        for half in range(2):
            for offset in range(0, length, VECTOR):
                ahead = _fetch(ahead, early)
                source = rows + half * LANES * row_bytes + stripe + offset
                transpose(
                    columns + half * COLUMNS + offset * LANES, VECTOR, source, row_bytes, length - offset
                )
        first = columns // VECTOR * 4
        for block in range(first, first + length, block_bytes):
            for group in range(groups):
                ahead = _fetch(ahead, late)
                _group(kind, sums, block, group, inputs, tokens)
                inputs += tokens * (size + TRAILER)


@inlined
def _fetch(start: int, size: int) -> int:
    at = start
    while at < start + size:
        prefetch(at)
        at += VECTOR
    return start + size


@inlined
def _unpack(kind: int, block: int, group: int, first: int) -> tuple[Ints, ...]:
    """Sixteen weights of each row. A tuple stays in registers."""
    return (
        codes(kind, block, group, first),
        codes(kind, block, group, first + 1),
        codes(kind, block, group, first + 2),
        codes(kind, block, group, first + 3),
    )


@inlined
def _dot(sums: Ints, weights: tuple[Ints, ...], inputs: int) -> Ints:
    sums = add_products(sums, weights[0], load_int(inputs))
    sums = add_products(sums, weights[1], load_int(inputs + 4))
    sums = add_products(sums, weights[2], load_int(inputs + 8))
    return add_products(sums, weights[3], load_int(inputs + 12))


@inlined
def _group(kind: int, sums: int, block: int, group: int, inputs: int, tokens: int) -> None:
    _, _, size, zero = layout(kind)
    below = block + COLUMNS // LANES
    upper_codes = _unpack(kind, block, group, 0), _unpack(kind, block, group, 4)
    lower_codes = _unpack(kind, below, group, 0), _unpack(kind, below, group, 4)
    upper_scale, upper_minimum = scale_and_minimum(kind, block, group)
    lower_scale, lower_minimum = scale_and_minimum(kind, below, group)
    for _ in range(tokens):
        upper = lower = ints(load_int(inputs + size + 4) if zero else 0)
        upper, lower = _dot(upper, upper_codes[0], inputs), _dot(lower, lower_codes[0], inputs)
        if size > 16:
            upper, lower = _dot(upper, upper_codes[1], inputs + 16), _dot(lower, lower_codes[1], inputs + 16)
        scale = load_float(inputs + size)
        upper_sum = multiply_add(to_floats(upper), upper_scale * scale, load_floats(sums))
        lower_sum = multiply_add(to_floats(lower), lower_scale * scale, load_floats(sums + VECTOR))
        if not zero:
            upper_sum = multiply_add(upper_minimum, load_float(inputs + size + 4), upper_sum)
            lower_sum = multiply_add(lower_minimum, load_float(inputs + size + 4), lower_sum)
        store(sums, upper_sum)
        store(sums + VECTOR, lower_sum)
        inputs, sums = inputs + size + TRAILER, sums + 2 * VECTOR

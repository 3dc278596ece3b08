"""Attention for a few tokens at once, which share the work of fetching the keys and values.

One method serves every size of batch, so a token's result does not depend on what was drafted behind it.
"""

import math

from aide_daemon.worker.kernels.structs import Tensor, tensor_at, workshop_at
from aide_daemon.worker.kernels.vectors import (
    LANES,
    VECTOR,
    Floats,
    floats,
    inlined,
    larger,
    largest,
    load_float,
    load_floats,
    load_halves,
    load_int,
    multiply_add,
    prefetch,
    rounded,
    store,
    store_int,
    to_floats,
    total,
    transpose,
)

TILE = 4 * LANES  # cells, or dimensions, at a time
TOGETHER, QUERIES = 4, 32  # queries in the registers, and in one pass over the cells
WIDEST_HEAD = 256
SCALE = 8  # the node's parameter to which the scale was moved
_HEAD = 4 * WIDEST_HEAD  # bytes
_LOWEST = -3e38
_EXP2 = tuple(math.log(2) ** power / math.factorial(power) for power in range(6, -1, -1))


def scratch_size(cells: int) -> int:
    return 2 * (QUERIES + TILE) * _HEAD + (QUERIES + 1) * (4 * cells + VECTOR)


@inlined
def attend(node: int, thread: int, threads: int, workshop: int) -> None:
    result, shop = tensor_at(node), workshop_at(workshop)
    queries, keys = tensor_at(result.sources[0]), tensor_at(result.sources[1])
    heads, sequences = keys.shape[2], queries.shape[3]
    # Query heads that share a key head share its pass.
    rows = queries.shape[1] * queries.shape[2] // heads
    step = min(QUERIES, -(-rows * heads * sequences // (threads * TOGETHER)) * TOGETHER)
    scale = load_float(result.parameters.ctypes.data + 4 * SCALE)
    scratch = shop.scratch + thread * shop.scratch_size
    for item in range(thread, -(-rows // step) * heads * sequences, threads):
        part, head = divmod(item, heads)
        part, sequence = divmod(part, sequences)
        _pass(result, scratch, sequence, head, part * step, min(step, rows - part * step), scale)


@inlined
def _pass(
    result: Tensor, scratch: int, sequence: int, head: int, first: int, count: int, scale: float
) -> None:
    queries, mask = tensor_at(result.sources[0]), tensor_at(result.sources[3])
    keys, values = tensor_at(result.sources[1]), tensor_at(result.sources[2])
    sharing, cells, width = queries.shape[2] // keys.shape[2], mask.shape[0], 4 * keys.shape[0]
    asked, answers = scratch, scratch + QUERIES * _HEAD
    fetched, turned = answers + QUERIES * _HEAD, answers + (QUERIES + TILE) * _HEAD
    tiles, score_step = turned + TILE * _HEAD, 4 * cells + VECTOR
    scores = tiles + score_step
    places = result.sources[5] and tensor_at(result.sources[5]).data + 4 * cells * sequence
    masks = mask.data + sequence * mask.strides[3]
    padded = -(-count // TOGETHER) * TOGETHER

    visible = 0  # tiles of cells that any of these queries may see
    for start in range(0, cells, TILE):
        seen = floats(_LOWEST)
        for token in range(first // sharing, (first + count - 1) // sharing + 1):
            for cell in range(start, start + TILE, LANES):
                seen = larger(seen, load_halves(masks + token * mask.strides[1] + 2 * cell))
        if largest(seen) > _LOWEST / 2:
            store_int(tiles + 4 * visible, start)
            visible += 1

    for row in range(padded):
        token, sibling = divmod(first + min(row, count - 1), sharing)
        query = _address(queries, token, head * sharing + sibling, sequence)
        for offset in range(0, width, VECTOR):
            store(asked + row * width + offset, load_floats(query + offset) * scale)
            store(answers + row * width + offset, floats(0))
        for tile in range(visible):
            source = masks + token * mask.strides[1] + 2 * load_int(tiles + 4 * tile)
            for cell in range(0, TILE, LANES):
                store(scores + row * score_step + 4 * (tile * TILE + cell), load_halves(source + 2 * cell))

    for tile in range(visible):
        after = (keys, tile + 1) if tile + 1 < visible else (values, 0)
        _fetch(
            fetched, keys, load_int(tiles + 4 * tile), after[0], load_int(tiles + 4 * after[1]), head, places
        )
        for cell in range(0, TILE, LANES):
            for offset in range(0, width, VECTOR):
                transpose(
                    turned + offset * TILE + 4 * cell,
                    4 * TILE,
                    fetched + cell * width + offset,
                    width,
                    VECTOR,
                )
        for row in range(0, padded, TOGETHER):
            target = scores + row * score_step + 4 * TILE * tile
            _add_product(target, score_step, asked + row * width, width, turned, 4 * TILE, width // 4)

    for row in range(count):
        _softmax(scores + row * score_step, visible * TILE)

    for tile in range(visible):
        following = load_int(tiles + 4 * min(tile + 1, visible - 1))
        _fetch(fetched, values, load_int(tiles + 4 * tile), values, following, head, places)
        for row in range(0, padded, TOGETHER):
            shares = scores + row * score_step + 4 * TILE * tile
            for offset in range(0, width, 4 * TILE):
                _add_product(
                    answers + row * width + offset, width, shares, score_step, fetched + offset, width, TILE
                )

    for row in range(count):
        token, sibling = divmod(first + row, sharing)
        target = _address(result, head * sharing + sibling, token, sequence)
        for offset in range(0, width, VECTOR):
            store(target + offset, load_floats(answers + row * width + offset))


@inlined
def _address(tensor: Tensor, second: int, third: int, fourth: int) -> int:
    strides = tensor.strides
    return int(tensor.data + second * strides[1] + third * strides[2] + fourth * strides[3])


@inlined
def _cell(cache: Tensor, column: int, head: int, places: int) -> int:
    """`places` lists the sequence's cells, if the mask's columns are not simply all of them."""
    return _address(cache, max(load_int(places + 4 * column), 0) if places else column, head, 0)


@inlined
def _fetch(
    target: int, cache: Tensor, start: int, next_cache: Tensor, next_start: int, head: int, places: int
) -> None:
    """One head of a tile's cells, as floats. They lie too far apart for the CPU to foresee the next tile."""
    size = 2 * cache.shape[0]
    for cell in range(TILE):
        source, ahead = (
            _cell(cache, start + cell, head, places),
            _cell(next_cache, next_start + cell, head, places),
        )
        for offset in range(0, size, VECTOR):
            prefetch(ahead + offset)
            store(target, load_halves(source + offset))
            store(target + VECTOR, load_halves(source + offset + VECTOR // 2))
            target += 2 * VECTOR


@inlined
def _load_row(at: int) -> tuple[Floats, ...]:
    return (
        load_floats(at),
        load_floats(at + VECTOR),
        load_floats(at + 2 * VECTOR),
        load_floats(at + 3 * VECTOR),
    )


@inlined
def _add_multiple(sums: tuple[Floats, ...], row: tuple[Floats, ...], factor: float) -> tuple[Floats, ...]:
    return (
        multiply_add(row[0], factor, sums[0]),
        multiply_add(row[1], factor, sums[1]),
        multiply_add(row[2], factor, sums[2]),
        multiply_add(row[3], factor, sums[3]),
    )


@inlined
def _add_product(
    target: int, step: int, left: int, left_step: int, right: int, right_step: int, depth: int
) -> None:
    """target[4, 64] += left[4, depth] @ right[depth, 64]"""
    first, second = _load_row(target), _load_row(target + step)
    third, fourth = _load_row(target + 2 * step), _load_row(target + 3 * step)
    for index in range(depth):
        row, at = _load_row(right + index * right_step), left + 4 * index
        first = _add_multiple(first, row, load_float(at))
        second = _add_multiple(second, row, load_float(at + left_step))
        third = _add_multiple(third, row, load_float(at + 2 * left_step))
        fourth = _add_multiple(fourth, row, load_float(at + 3 * left_step))
    for part in range(4):
        store(target + part * VECTOR, first[part])
        store(target + step + part * VECTOR, second[part])
        store(target + 2 * step + part * VECTOR, third[part])
        store(target + 3 * step + part * VECTOR, fourth[part])


@inlined
def _exp(values: Floats) -> Floats:
    """For values up to 0. Far below, and at minus infinity, it is exactly 0."""
    exponent = larger(values * (1 / math.log(2)), -127)
    whole = rounded(exponent)
    fraction, power = exponent - to_floats(whole), floats(0)
    for coefficient in _EXP2:
        power = multiply_add(power, fraction, coefficient)
    return power * floats((whole + 127) << 23)


@inlined
def _softmax(scores: int, count: int) -> None:
    end, peaks, sums = scores + 4 * count, floats(_LOWEST), floats(0)
    for at in range(scores, end, VECTOR):
        peaks = larger(peaks, load_floats(at))
    peak = largest(peaks)
    for at in range(scores, end, VECTOR):
        share = _exp(load_floats(at) - peak)
        store(at, share)
        sums += share
    inverse = 1 / max(total(sums), 1)  # the peak alone gives 1, unless every cell is hidden
    for at in range(scores, end, VECTOR):
        store(at, load_floats(at) * inverse)

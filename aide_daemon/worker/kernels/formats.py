"""Reads GGUF's blocks of weights, sixteen rows at once, each row in its own lane.

A block is made of groups. In a group, weight = scale * (code - zero) - minimum.
The rows are transposed beforehand, so `block` counts a row's bytes, each of which stands for sixteen.
"""

from aide_daemon.worker.kernels import Q4_0, Q4_K, Q5_0, Q5_K, Q6_K, Q8_0
from aide_daemon.worker.kernels.vectors import (
    VECTOR,
    Floats,
    Ints,
    floats,
    inlined,
    load_ints,
    low_halves,
    shift_pair,
    to_floats,
)

EACH_BYTE = 0x01010101


@inlined
def layout(kind: int) -> tuple[int, int, int, int]:
    """A block's bytes, its groups, the weights in each, and the code that means zero."""
    if kind == Q4_0:
        return 18, 1, 32, 8
    if kind == Q5_0:
        return 22, 1, 32, 16
    if kind == Q8_0:
        return 34, 1, 32, 128
    if kind == Q4_K:
        return 144, 8, 32, 0
    if kind == Q5_K:
        return 176, 8, 32, 0
    return 210, 16, 16, 32


@inlined
def _word(at: int, words: int = 0) -> Ints:
    """Whole `words` are added apart, so that neighbours are seen to share their loads and their shift."""
    address = ((at >> 2) + words) * VECTOR
    return shift_pair(load_ints(address + VECTOR), load_ints(address), 8 * (at & 3))


@inlined
def _bits(word: Ints, first: int, count: int) -> Ints:
    """The same bits of each of its four bytes."""
    return (word >> first) & ((1 << count) - 1) * EACH_BYTE


@inlined
def codes(kind: int, block: int, group: int, quad: int) -> Ints:
    """Those of the group's weights from 4 * `quad` on, a byte for each of four."""
    if kind == Q8_0:
        return _word(block + 2, quad) ^ 0x80 * EACH_BYTE
    if kind == Q4_0:
        return _bits(_word(block + 2, quad & 3), quad & 4, 4)
    if kind == Q5_0:
        # The product moves each of four bits into a byte of its own.
        fifth = ((_word(block + 2) >> 4 * quad) & 15) * 0x204081 & EACH_BYTE
        return _bits(_word(block + 6, quad & 3), quad & 4, 4) | fifth << 4
    if kind == Q4_K:
        return _bits(_word(block + 16 + 32 * (group >> 1), quad), 4 * (group & 1), 4)
    if kind == Q5_K:
        low = _bits(_word(block + 48 + 32 * (group >> 1), quad), 4 * (group & 1), 4)
        return low | _bits(_word(block + 16, quad), group, 1) << 4
    low = _bits(_word(block + 64 * (group >> 3) + 16 * (group & 3), quad), group & 4, 4)
    return low | _bits(_word(block + 128 + 32 * (group >> 3) + 16 * (group & 1), quad), group & 6, 2) << 4


@inlined
def _six_bits(block: int, group: int, which: int) -> Floats:
    """A scale (0) or a minimum (1), of the sixteen that are packed into twelve bytes."""
    plain = _word(block + 4 + 4 * which + (group & 3))
    if group < 4:
        return to_floats(plain & 63)
    return to_floats((_word(block + 8 + group) >> 4 * which) & 15 | (plain >> 2) & 48)


@inlined
def scale_and_minimum(kind: int, block: int, group: int) -> tuple[Floats, Floats]:
    if kind == Q6_K:
        signed_byte = _word(block + 192 + group) << 24 >> 24
        return low_halves(_word(block + 208)) * to_floats(signed_byte), floats(0)
    scale = low_halves(_word(block))
    if kind == Q4_K or kind == Q5_K:  # noqa: SIM109 - a tuple would not be folded away
        return scale * _six_bits(block, group, 0), low_halves(_word(block) >> 16) * _six_bits(block, group, 1)
    return scale, floats(0)

"""Hands nodes of llama.cpp's graph to the kernels, just before it computes them.

It shows each node to a callback. One that a kernel can compute is made a custom operation there, which
llama.cpp then runs on its own threads. Every other node, and the weights, stay as they were.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xxhash

from aide_daemon.worker.kernels import F16, F32, attention, product
from aide_daemon.worker.kernels.structs import WORKSHOP, Tensor, Workshop, tensor_at, workshop_at
from aide_daemon.worker.kernels.vectors import VECTOR, inlined

log = logging.getLogger(__name__)

WIDEST_INPUT = 1 << 16
_KERNEL = "void(intp, intc, intc, intp)"
_EVERY_THREAD = -1
# Numba's cache notices a change only in the file of the function that it was asked for.
_SOURCES = xxhash.xxh64(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
).hexdigest()


class Kernels:
    """For one context. Give llama.cpp `callback` and `workshop`, and keep this while the context lives."""

    def __init__(
        self, ops: Mapping[str, int], kinds: Collection[int], threads: int, batch: int, cells: int
    ) -> None:
        shared = batch * WIDEST_INPUT * 2
        scratch = _aligned(max(product.SCRATCH, attention.scratch_size(cells)))
        # The system lends only the pages that are touched.
        self._memory = np.empty(VECTOR + shared + threads * scratch, np.uint8)
        start = _aligned(self._memory.ctypes.data)
        shop = self._shop = np.zeros((), WORKSHOP)
        shop["shared"], shop["shared_size"] = start, shared
        shop["scratch"], shop["scratch_size"] = start + shared, scratch
        shop["product_op"], shop["attention_op"] = ops["MUL_MAT"], ops["FLASH_ATTN_EXT"]
        shop["custom_op"], shop["attention"] = ops["CUSTOM"], _attention().address
        for kind in kinds:
            shop["products"][kind] = _product(kind).address
        self.callback: int = _callback().address
        self.workshop = shop.ctypes.data


def _aligned(offset: int) -> int:
    return offset + -offset % VECTOR


def _compiled(name: str, signature: str, function: Callable[..., Any]) -> Any:
    function.__qualname__ = f"{name}_{_SOURCES}"
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except Exception as error:  # the cache may be unwritable, or damaged in any way
        log.warning(
            "A kernel is compiled at each start, since its cache failed: %r. See NUMBA_CACHE_DIR.", error
        )
    return numba.cfunc(signature, error_model="numpy")(function)


@cache
def _product(kind: int) -> Any:
    def kernel(node: int, thread: int, threads: int, workshop: int) -> None:
        product.multiply(kind, node, thread, threads, workshop)

    return _compiled(f"product_{kind}", _KERNEL, kernel)


@cache
def _attention() -> Any:
    def kernel(node: int, thread: int, threads: int, workshop: int) -> None:
        attention.attend(node, thread, threads, workshop)

    return _compiled("attention", _KERNEL, kernel)


@cache
def _callback() -> Any:
    def visit(address: int, asking: bool, workshop: int) -> bool:
        node, shop = tensor_at(address), workshop_at(workshop)
        shop.arrivals = 0  # the number of threads may have changed
        if node.op == shop.product_op and _fits_product(node, shop):
            _hand_over(node, shop.custom_op, shop.products[tensor_at(node.sources[0]).type], workshop)
        elif node.op == shop.attention_op and _fits_attention(node):
            node.parameters[attention.SCALE] = node.parameters[0]
            _hand_over(node, shop.custom_op, shop.attention, workshop)
        return False  # no need to stop at this node

    return _compiled("callback", "boolean(intp, boolean, intp)", visit)


@inlined
def _hand_over(node: Tensor, custom_op: int, kernel: int, workshop: int) -> None:
    """As ggml_custom_4d would have made it."""
    node.op, parameters = custom_op, node.parameters
    parameters[0], parameters[1], parameters[2] = kernel, kernel >> 32, _EVERY_THREAD
    parameters[4], parameters[5] = workshop, workshop >> 32


@inlined
def _fits_product(node: Tensor, shop: Workshop) -> bool:
    weights, inputs = tensor_at(node.sources[0]), tensor_at(node.sources[1])
    return bool(
        weights.type < len(shop.products)
        and shop.products[weights.type]
        and not (weights.extra or weights.view_source)  # repacked, or not a whole matrix
        and weights.shape[1] % product.PANEL == 0
        and weights.shape[2] == weights.shape[3] == inputs.shape[3] == 1
        and inputs.type == F32
        and inputs.strides[0] == 4
        and 2 * inputs.shape[0] * product.count_tokens(inputs) <= shop.shared_size
    )


@inlined
def _fits_attention(node: Tensor) -> bool:
    has_mask, has_sinks = node.sources[3], node.sources[4]
    has_bias, has_cap = node.parameters[1], node.parameters[2]
    if has_sinks or has_bias or has_cap or not has_mask:
        return False
    queries, keys = tensor_at(node.sources[0]), tensor_at(node.sources[1])
    values, mask = tensor_at(node.sources[2]), tensor_at(node.sources[3])
    return bool(
        queries.type == F32
        and queries.strides[0] == 4
        and keys.type == values.type == F16
        and keys.strides[0] == values.strides[0] == 2
        and keys.shape[0] == values.shape[0] <= attention.WIDEST_HEAD
        and keys.shape[0] % attention.TILE == mask.shape[0] % attention.TILE == 0
        and keys.shape[2] == values.shape[2]
        and keys.shape[3] == values.shape[3] == mask.shape[2] == 1
        and mask.shape[3] == queries.shape[3]
    )

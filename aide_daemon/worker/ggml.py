"""Calls into ggml, the library under llama.cpp, for which the bindings have no declarations."""

import ctypes
from collections import Counter
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from llama_cpp._ggml import libggml


def call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(libggml, name)
    function.restype = result
    return function(*arguments)


class _HeaderOnly(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def weights(path: Path) -> Counter[int | None]:
    """Bytes of the quantised weights, by type. Experts, which no kernel takes, count under None."""
    sizes: Counter[int | None] = Counter()
    if header := ctypes.c_void_p(
        call("gguf_init_from_file", ctypes.c_void_p, bytes(path), _HeaderOnly(True))
    ):
        for index in map(ctypes.c_int64, range(call("gguf_get_n_tensors", ctypes.c_int64, header))):
            is_expert = b"_exps" in call("gguf_get_tensor_name", ctypes.c_char_p, header, index)
            kind = call("gguf_get_tensor_type", ctypes.c_int, header, index)
            if call("ggml_is_quantized", ctypes.c_bool, kind):
                sizes[None if is_expert else kind] += call(
                    "gguf_get_tensor_size", ctypes.c_size_t, header, index
                )
        call("gguf_free", None, header)
    return sizes


@cache
def operations() -> dict[str, int]:
    """The numbers of a graph's operations, by name."""
    names = (call("ggml_op_name", ctypes.c_char_p, number).decode() for number in count())
    before_custom = list(takewhile("CUSTOM".__ne__, names))
    return {name: number for number, name in enumerate([*before_custom, "CUSTOM"])}

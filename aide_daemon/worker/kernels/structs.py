"""What a kernel is handed: a node of llama.cpp's graph, and its context's memory to work in."""

from typing import Any, TypeAlias

import numpy as np

from aide_daemon.worker.kernels.vectors import record_at

Tensor: TypeAlias = Any
Workshop: TypeAlias = Any

# struct ggml_tensor of ggml.h, as far as `extra`. Pointers and sizes are plain integers here.
TENSOR = np.dtype(
    [
        ("type", "i4"),
        ("buffer", "i8"),
        ("shape", "i8", 4),
        ("strides", "i8", 4),
        ("op", "i4"),
        ("parameters", "i4", 16),
        ("flags", "i4"),
        ("sources", "i8", 10),
        ("view_source", "i8"),
        ("view_offset", "i8"),
        ("data", "i8"),
        ("name", "u1", 64),
        ("extra", "i8"),
    ],
    align=True,
)
WORKSHOP = np.dtype(
    [
        ("arrivals", "i8"),  # at the threads' meeting point; first, so its address is the workshop's
        ("line_of_its_own", "u1", 120),
        ("shared", "i8"),
        ("shared_size", "i8"),
        ("scratch", "i8"),
        ("scratch_size", "i8"),  # of each thread
        ("product_op", "i8"),
        ("attention_op", "i8"),
        ("custom_op", "i8"),
        ("attention", "i8"),  # a kernel's address
        ("products", "i8", 16),  # those for each type of weights, or 0
    ],
    align=True,
)
tensor_at, workshop_at = record_at(TENSOR), record_at(WORKSHOP)

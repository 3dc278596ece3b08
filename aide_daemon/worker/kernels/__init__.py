"""Kernels for CPUs with AVX-512 VNNI, which take over the two costly operations of llama.cpp's graph.

llama.cpp's own are made for one token or for hundreds. Checking a draft needs the sizes between.
Importing this package is cheap; `graph` loads Numba, which compiles the rest.
"""

F32, F16, Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K = 0, 1, 2, 6, 8, 12, 13, 14  # GGUF's numbers
FORMATS = frozenset((Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K))

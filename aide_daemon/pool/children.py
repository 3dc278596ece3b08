"""What the pool's native programs inherit, and how they end with us."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, Popen

# Only what is known to matter passes, since a secret can have any name.
_NEEDED = re.compile(
    r"(PATH|HOME|USER|LOGNAME|LANG|TZ|TMPDIR|DISPLAY|WAYLAND_DISPLAY|GLIBC_TUNABLES|NUMBA_CACHE_DIR|DRI_PRIME)$"
    r"|(LC|XDG|LD|DYLD|NIX|MALLOC)_|PYTHON"  # the loader and the interpreter
    r"|(GGML|LLAMA_CPP|OMP|GOMP|KMP|MKL|OPENBLAS)_"  # llama.cpp and its threads
    r"|(VK|MESA|RADV|ANV|LP|CUDA|NVIDIA|__NV|__GL|__VK|AMD|GPU|HIP|HSA|ROCM|ROCR|ONEAPI|SYCL|ZES?|MTL)_"
)
_SECRET = re.compile("TOKEN|KEY|SECRET|PASSW|CREDENTIAL")  # such as NVIDIA_API_KEY
# Leads a process group, and kills it when our end of its stdin closes.
_TETHER = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")


def engine_environment() -> dict[str, str]:
    needed = {name: value for name, value in os.environ.items() if _NEEDED.match(name)}
    # Without the last, each abort starts a debugger.
    return {name: needed[name] for name in needed if not _SECRET.search(name)} | {"GGML_NO_BACKTRACE": "1"}


@contextmanager
def tethered_group() -> Iterator[int]:
    """A process group that ends with the block, or with us, however we die."""
    with Popen(_TETHER, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0) as tether:
        try:
            yield tether.pid
        finally:
            os.killpg(tether.pid, signal.SIGKILL)

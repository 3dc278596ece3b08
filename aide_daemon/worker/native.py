"""Every call into llama.cpp. The library aborts on misuse, so its limits are checked here."""

import ctypes
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as api
import numpy as np
from numpy.typing import NDArray

from aide_daemon.errors import EngineFailed
from aide_daemon.worker import ggml
from aide_daemon.worker.kernels import FORMATS

LIBRARY: str = api.__version__
Logits = NDArray[np.float32]
State = NDArray[np.uint8]

MOSTLY = 0.8
CELL_PADDING = 256  # the library rounds a context up to a multiple of this

_LOG_ERROR = 4
_DEVICE_KINDS = ("cpu", "gpu", "igpu", "accel", "meta")
_BACKEND_NAMES = {"mtl": "metal"}
_recent_errors: deque[str] = deque(maxlen=3)


@api.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: object) -> None:
    # A failed call returns NULL, and gives its reason only here.
    if level == _LOG_ERROR:
        _recent_errors.append(text.decode(errors="replace").strip())


@cache
def _start() -> None:
    os.environ["GGML_NO_BACKTRACE"] = "1"  # or an abort starts a debugger
    api.llama_log_set(_log, ctypes.c_void_p())
    api.llama_backend_init()


def _failure(what: str) -> EngineFailed:
    reason = "; ".join(_recent_errors) or "llama.cpp gave no reason"
    _recent_errors.clear()
    return EngineFailed(f"{what} ({reason}).")


def _ggml(name: str, result: Any, *arguments: Any) -> Any:
    return ggml.call(f"ggml_backend_{name}", result, *arguments)


@dataclass(frozen=True)
class Device:
    name: str
    backend: str
    kind: str
    description: str
    memory_total: int
    memory_free: int


def devices() -> dict[int, Device]:
    """What this build can compute on, by native handle."""
    _start()
    found = {}
    for index in range(_ggml("dev_count", ctypes.c_size_t)):
        address = _ggml("dev_get", ctypes.c_void_p, ctypes.c_size_t(index))
        handle = ctypes.c_void_p(address)
        registry = ctypes.c_void_p(_ggml("dev_backend_reg", ctypes.c_void_p, handle))
        backend = _ggml("reg_name", ctypes.c_char_p, registry).decode().lower()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        _ggml("dev_memory", None, handle, ctypes.byref(free), ctypes.byref(total))
        found[address] = Device(
            name=_ggml("dev_name", ctypes.c_char_p, handle).decode(),
            backend=_BACKEND_NAMES.get(backend, backend),
            kind=_DEVICE_KINDS[_ggml("dev_type", ctypes.c_int, handle)],
            description=_ggml("dev_description", ctypes.c_char_p, handle).decode().strip(),
            memory_total=total.value,
            memory_free=free.value,
        )
    return found


def cpu_features() -> list[str]:
    _start()
    settings = api.llama_print_system_info().decode().partition("CPU :")[2].split("|")
    return [setting.split()[0] for setting in settings if setting.strip().endswith("= 1")]


def quantize(source: Path, target: Path, kind: str) -> None:
    _start()
    params = api.llama_model_quantize_default_params()
    file_type = getattr(api, f"LLAMA_FTYPE_MOSTLY_{kind.upper()}", None)
    if file_type is None:
        raise EngineFailed(f"{kind} is not a quantisation that llama.cpp knows. Try Q4_0, Q4_K_M or Q8_0.")
    params.ftype = file_type
    if api.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise _failure(f"{source} could not be quantised")


def _accelerators(backend: str) -> list[int]:
    found = devices()
    if backend not in (known := {"auto", *(device.backend for device in found.values())}):
        raise EngineFailed(
            f"This build of llama-cpp-python has no {backend} device, only {', '.join(sorted(known))}. "
            'Choose one of those, or runtime = "llama-server".'
        )
    return [
        handle
        for handle, device in found.items()
        if device.kind in ("gpu", "igpu") and backend in ("auto", device.backend)
    ]


def can_run_kernels() -> bool:
    # A BLAS backend is given parts of the graph, and aborts at a node that was handed to a kernel.
    has_blas = any(device.kind == "accel" for device in devices().values())
    return sys.platform == "linux" and "AVX512_VNNI" in cpu_features() and not has_blas


class Model:
    def __init__(self, path: Path, backend: str = "auto", gpu_layers: int = -1, kernels: bool = True) -> None:
        if not path.is_file():
            raise EngineFailed(f"There is no model file at {path}. Check the engine's path.")
        status = path.stat()
        self.file_identity = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        accelerators = _accelerators(backend)
        self._devices = (ctypes.c_void_p * (len(accelerators) + 1))(*accelerators)
        params = api.llama_model_default_params()
        params.devices = ctypes.cast(self._devices, ctypes.c_void_p)
        params.n_gpu_layers = gpu_layers if accelerators else 0
        self.kernels = kernels and not accelerators and can_run_kernels()
        weights = ggml.weights(path) if self.kernels else Counter()
        # The kernels read weights as the file has them, and llama.cpp is slow on those unless it repacks
        # them. So the kernels take nearly all, or none.
        takes_most = sum(weights[kind] for kind in FORMATS) > MOSTLY * weights.total()
        self.kinds = FORMATS.intersection(weights if takes_most else ())  # of weights that they multiply
        params.use_extra_bufts = not self.kinds
        if not (accelerators or self.kinds):
            params.load_mode = api.LLAMA_LOAD_MODE_NONE  # or the file is resident beside its repacked copy
        handle = api.llama_model_load_from_file(bytes(path), params)
        if not handle:
            raise _failure(f"{path} could not be loaded; download or convert it again")
        self.path, self.handle = path, handle
        self.on_cpu = not accelerators
        architecture = self.metadata("general.architecture")
        if (
            self.metadata(f"{architecture}.pooling_type") not in (None, "0")
            or self.metadata(f"{architecture}.attention.causal") == "false"
            or api.llama_model_has_encoder(handle)
            or api.llama_model_is_diffusion(handle)
        ):
            raise EngineFailed(f"{path} is not a chat model: it cannot continue a text. Choose another file.")
        self._vocab: Any = api.llama_model_get_vocab(handle)
        self.vocabulary_size = api.llama_vocab_n_tokens(self._vocab)
        self.trained_context = api.llama_model_n_ctx_train(handle)
        self.window = api.llama_model_n_swa(handle)  # 0 unless attention slides
        self.recurrent = api.llama_model_is_recurrent(handle) or api.llama_model_is_hybrid(handle)
        self.bos, self.eos = api.llama_vocab_bos(self._vocab), api.llama_vocab_eos(self._vocab)
        self.adds_bos = api.llama_vocab_get_add_bos(self._vocab)
        self._buffer = ctypes.create_string_buffer(1 << 16)
        if api.llama_vocab_type(self._vocab) == api.LLAMA_VOCAB_TYPE_NONE:
            raise EngineFailed(f"{path} has no tokenizer. Convert the model again.")

    def metadata(self, key: str) -> str | None:
        size = api.llama_model_meta_val_str(self.handle, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        api.llama_model_meta_val_str(self.handle, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    def tokenize(self, text: str) -> list[int]:
        """Finds no control tokens in `text`, but does find user-defined ones."""
        data = text.encode(errors="replace")
        room = len(data) + 4
        tokens = (api.llama_token * room)()
        count = api.llama_tokenize(self._vocab, data, len(data), tokens, room, False, False)
        return list(tokens[: max(count, 0)])

    def piece(self, token: int) -> bytes:
        size = api.llama_token_to_piece(self._vocab, token, self._buffer, len(self._buffer), 0, True)
        return ctypes.string_at(self._buffer, max(size, 0))

    def is_control(self, token: int) -> bool:
        return bool(api.llama_vocab_is_control(self._vocab, token))

    def is_user_defined(self, token: int) -> bool:
        return bool(api.llama_vocab_get_attr(self._vocab, token) & api.LLAMA_TOKEN_ATTR_USER_DEFINED)

    def strips_space_after(self, token: int) -> bool:
        return bool(api.llama_vocab_get_attr(self._vocab, token) & api.LLAMA_TOKEN_ATTR_RSTRIP)

    def ends_reply(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self._vocab, token))

    def close(self) -> None:
        api.llama_model_free(self.handle)


class Row(NamedTuple):
    """One token of a batch."""

    token: int
    position: int
    sequence: int
    wants_logits: bool


class CacheFull(Exception):
    """There are too few free cells for the batch."""


class Interrupted(Exception):
    """The batch was given up, and none of it is in the cache."""


class Context:
    """One KV cache of `size` cells, shared by all of its sequences."""

    def __init__(
        self, model: Model, size: int, sequences: int, threads: int, batch: int, flash_attention: bool
    ) -> None:
        params = api.llama_context_default_params()
        params.n_ctx, params.n_seq_max = size, sequences
        params.n_batch = params.n_ubatch = batch
        params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = (
            api.LLAMA_FLASH_ATTN_TYPE_AUTO if flash_attention else api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        params.kv_unified = True  # else each sequence gets only a share of the cells
        params.swa_full = False
        if model.kernels:
            from aide_daemon.worker.kernels.graph import Kernels

            self._kernels = Kernels(ggml.operations(), model.kinds, threads, batch, size + CELL_PADDING)
            params.cb_eval = api.ggml_backend_sched_eval_callback(self._kernels.callback)
            params.cb_eval_user_data = self._kernels.workshop
        self._most_threads = threads
        handle = api.llama_init_from_model(model.handle, params)
        if not handle:
            raise _failure(
                f"A context of {size} tokens could not be made for {model.path}; try a smaller one"
            )
        self.model, self.sequences, self._handle = model, sequences, handle
        self.size = size  # the library only ever rounds it up
        self.batch = api.llama_n_ubatch(handle)
        self._memory: Any = api.llama_get_memory(handle)
        self._rows: Any = api.llama_batch_ext_init(handle)
        self._outputs: list[bool] = []

    def decode(self, rows: Sequence[Row], give_up: Callable[[], bool] | None = None) -> None:
        """`give_up` is asked between the operations of the graph, on the CPU only."""
        if not 0 < len(rows) <= self.batch:
            raise EngineFailed(f"A batch of {len(rows)} tokens does not fit the limit of {self.batch}.")
        api.llama_batch_ext_clear(self._rows)
        for token, position, sequence, wants_logits in rows:
            index = api.llama_batch_ext_add_token(self._rows, sequence, token)
            if index < 0:
                raise _failure(f"Token {token} could not be added to the batch")
            api.llama_batch_ext_set_pos(self._rows, index, ctypes.byref(api.llama_pos(position)))
            api.llama_batch_ext_set_output_logits(self._rows, index, wants_logits)
        self._outputs = []
        callback = api.ggml_abort_callback(lambda _: give_up()) if give_up else api.ggml_abort_callback()
        api.llama_set_abort_callback(self._handle, callback, ctypes.c_void_p())
        status = api.llama_process(self._handle, api.LLAMA_PROCESS_TYPE_DECODE, self._rows)
        api.llama_synchronize(self._handle)
        if status in (1, 2):
            _recent_errors.clear()
            raise CacheFull if status == 1 else Interrupted
        if status:
            raise _failure("The model failed to compute a batch")
        self._outputs = [row.wants_logits for row in rows]

    def logits(self, row: int) -> Logits:
        """A view that the next batch overwrites."""
        if not self._outputs[row]:
            raise EngineFailed(f"Row {row} of the batch has no logits.")
        address = ctypes.addressof(api.llama_get_logits_ith(self._handle, row).contents)
        return np.frombuffer((ctypes.c_float * self.model.vocabulary_size).from_address(address), np.float32)

    def remove(self, sequence: int, start: int = 0) -> bool:
        """Drops positions from `start` on. A recurrent model can drop only all of them."""
        return bool(api.llama_memory_seq_rm(self._memory, sequence, start, -1))

    def share(self, source: int, target: int, start: int, end: int) -> None:
        """Lets `target` see cells of `source`, without copying them."""
        api.llama_memory_seq_cp(self._memory, source, target, start, end)

    def oldest_position(self, sequence: int) -> int:
        return int(api.llama_memory_seq_pos_min(self._memory, sequence))

    def save(self, sequence: int, partial: bool = False) -> State:
        """`partial` takes only what cannot be rolled back: the recurrent state, or the sliding window."""
        size = api.llama_state_seq_get_size_ext(self._handle, sequence, int(partial))
        state = np.empty(size, np.uint8)
        pointer: Any = state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        return state[: api.llama_state_seq_get_data_ext(self._handle, pointer, size, sequence, int(partial))]

    def restore(self, sequence: int, state: State, partial: bool = False) -> bool:
        pointer: Any = state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        if api.llama_state_seq_set_data_ext(self._handle, pointer, state.size, sequence, int(partial)):
            return True
        self.remove(sequence)
        return False

    def set_threads(self, threads: int) -> None:
        threads = min(threads, self._most_threads)
        api.llama_set_n_threads(self._handle, threads, threads)

    def close(self) -> None:
        api.llama_batch_ext_free(self._rows)
        api.llama_free(self._handle)

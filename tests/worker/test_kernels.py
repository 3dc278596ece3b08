from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize

from aide_daemon.pool.pull import ensure_model
from aide_daemon.worker import native, tuning
from aide_daemon.worker.kernels import FORMATS
from aide_daemon.worker.native import Context, Model, Row
from tests.worker.tiny import ARCHITECTURES, TOKENS, Worker, ask, words, write_model

if not native.can_run_kernels():
    pytest.skip("this CPU has no AVX-512 VNNI", allow_module_level=True)

from aide_daemon.worker.kernels import graph
from aide_daemon.worker.kernels.structs import TENSOR

KINDS = pytest.mark.parametrize("kind", sorted(map(GGMLQuantizationType, FORMATS)), ids=lambda it: it.name)
OPS = {"MUL_MAT": 1, "FLASH_ATTN_EXT": 2, "CUSTOM": 3}


def random_weights(kind, rows, width, random):
    """Every bit is random, but for the 16-bit scales, which stay finite."""
    weights, size = GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(rows, width // weights, size), dtype=np.uint8)
    scales = {"Q6_K": slice(208, 210), "Q4_K": slice(4), "Q5_K": slice(4)}.get(kind.name, slice(2))
    shape = (*blocks.shape[:2], blocks[..., scales].shape[2] // 2)
    blocks[..., scales] = random.normal(size=shape).astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def multiply(kind, weights, inputs, threads=1):
    result = np.full((len(inputs), len(weights)), np.nan, np.float32)
    tensors = np.zeros(3, TENSOR)
    for tensor, array in zip(tensors, (weights, inputs, result), strict=True):
        tensor["shape"] = inputs.shape[1], len(array), 1, 1
        tensor["strides"][:2], tensor["data"] = array.strides[::-1], array.ctypes.data
    first = tensors.ctypes.data
    tensors[2]["sources"][:2] = first, first + TENSOR.itemsize
    kernels, kernel = graph.Kernels(OPS, [int(kind)], threads, len(inputs), 256), graph._product(int(kind))
    with ThreadPoolExecutor(threads) as team:
        for thread in range(threads):
            team.submit(kernel.ctypes, first + 2 * TENSOR.itemsize, thread, threads, kernels.workshop)
    return result


@KINDS
@pytest.mark.parametrize("seed", range(6))
def test_a_product_is_that_of_the_weights_as_gguf_defines_them(kind, seed):
    random, block = np.random.default_rng(seed), GGML_QUANT_SIZES[kind][0]
    rows, width = 32 * random.integers(1, 6), block * random.integers(1, 2600 // block)
    weights = random_weights(kind, rows, width, random)
    # Whole numbers with a peak of 127 in each group lose nothing as bytes, so only floats round.
    inputs = random.integers(-127, 128, (random.integers(1, 150), width)).astype(np.float32)
    inputs[:, ::16] = random.choice((-127, 127), inputs[:, ::16].shape)
    inputs *= np.repeat(2.0 ** random.integers(-4, 4, (len(inputs), width // 32)), 32, axis=1)
    expected = inputs.astype(np.float64) @ dequantize(weights, kind).T
    assert np.abs(multiply(kind, weights, inputs) - expected).max() < 1e-5 * np.abs(expected).max()


@KINDS
def test_a_product_has_the_same_bits_in_any_batch_on_any_number_of_threads(kind):
    random = np.random.default_rng(1)
    weights, inputs = random_weights(kind, 96, 1280, random), random.normal(size=(70, 1280)).astype("f4")
    alone = np.concatenate([multiply(kind, weights, row[None]) for row in inputs])
    for threads in (1, 2, 5):
        assert np.array_equal(multiply(kind, weights, inputs, threads), alone)


@KINDS
def test_zeros_give_zero_and_what_is_not_a_number_spoils_only_its_own_token(kind):
    inputs = np.zeros((3, 256), np.float32)
    inputs[1, 77], inputs[2] = np.nan, 1e-42
    result = multiply(kind, random_weights(kind, 32, 256, np.random.default_rng(2)), inputs)
    assert np.isnan(result[1]).all()
    assert np.abs(result[::2]).max() < 1e-20


def logits(path, batches, kernels=True, threads=2, cells=1024):
    """Each batch lists sequences, and takes the next token of each. Returns every logit, by sequence."""
    found = {sequence: [] for batch in batches for sequence in batch}
    with (
        closing(Model(path, "cpu", kernels=kernels)) as model,
        closing(Context(model, cells, 4, threads, 128, flash_attention=True)) as context,
    ):
        for batch in batches:
            places = [len(found[it]) + batch[:index].count(it) for index, it in enumerate(batch)]
            rows = [
                Row((7919 * place + 31 * sequence) % len(TOKENS), place, sequence, True)
                for place, sequence in zip(places, batch, strict=True)
            ]
            context.decode(rows)
            for index, sequence in enumerate(batch):
                found[sequence].append(context.logits(index).copy())
    return np.concatenate([found[sequence] for sequence in sorted(found)])


def distance(first, second):
    return np.linalg.norm(first - second) / np.linalg.norm(second)


MIXED = [[0] * 128, [1] * 70, [0, 1, 2], [0] * 100, [2] * 3 + [1] * 5, [0] * 4 + [1] * 4, [0] * 65, [1], [0]]


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "lfm2"])
@pytest.mark.parametrize(
    ("width", "heads", "key_heads"), [(128, 2, 2), (384, 6, 2), (256, 2, 1), (256, 1, 1)]
)
def test_attention_agrees_with_the_librarys(tmp_path, architecture, width, heads, key_heads):
    path = write_model(tmp_path / "m.gguf", architecture, width=width, heads=heads, key_heads=key_heads)
    # Not nothing, or it was the library's both times: that rounds its queries to 16 bits.
    assert 0 < distance(logits(path, MIXED), logits(path, MIXED, kernels=False)) < 0.003


@pytest.fixture(scope="module", params=ARCHITECTURES)
def plain(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "plain.gguf"
    return write_model(path, request.param, width=256, heads=4, key_heads=2)


def quantized(plain, kind):
    native.quantize(plain, path := plain.with_name(f"{kind}.gguf"), kind)
    return path


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_0", "Q8_0", "Q4_K_M", "Q5_K_M", "Q6_K"])
def test_a_quantised_model_stays_as_near_its_original_as_with_the_library(plain, kind):
    path, original = quantized(plain, kind), logits(plain, MIXED, kernels=False)
    ours, theirs = logits(path, MIXED), logits(path, MIXED, kernels=False)
    assert 0 < distance(ours, theirs) < 0.1
    assert distance(ours, original) < 1.05 * distance(theirs, original)


@pytest.mark.parametrize(("cells", "threads"), [(500, 2), (1001, 3), (4095, 2), (5000, 4)])
def test_no_size_of_context_changes_a_bit(plain, cells, threads):
    path = quantized(plain, "Q4_0")
    assert np.array_equal(logits(path, MIXED, threads=threads, cells=cells), logits(path, MIXED, threads=1))


def test_a_build_with_blas_keeps_the_librarys_kernels(monkeypatch):
    found = native.devices() | {0: native.Device("BLAS", "blas", "accel", "OpenBLAS", 0, 0)}
    monkeypatch.setattr(native, "devices", lambda: found)
    assert not native.can_run_kernels()


def test_a_damaged_cache_of_compiled_code_costs_only_time(tmp_path, monkeypatch, caplog):
    def double(number):
        return 2 * number

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    graph._compiled("double", "intp(intp)", double)
    (cached,) = tmp_path.rglob("*.nbc")
    cached.write_bytes(b"")
    assert graph._compiled("double", "intp(intp)", double).ctypes(21) == 42
    assert "its cache failed" in caplog.text


def test_weights_of_another_type_are_left_to_the_library(plain):
    with closing(Model(quantized(plain, "IQ4_NL"), "cpu")) as model:
        assert not model.kinds


@pytest.mark.real
def test_a_real_model_gives_the_same_bits_in_any_batch_on_any_number_of_threads():
    path = ensure_model("smollm2-135m")
    alone = logits(path, [[0]] * 300, threads=1)
    assert np.array_equal(logits(path, [[0] * size for size in (128, 3, 64, 1, 17, 87)]), alone)
    assert np.array_equal(logits(path, [[1] * 50, [0] * 100, *[[0, 0, 1, 1]] * 100])[:300], alone)


@pytest.mark.real
def test_a_real_model_predicts_code_as_well_as_with_the_library():
    def surprise(kernels):
        with (
            closing(Model(ensure_model("smollm2-135m"), "cpu", kernels=kernels)) as model,
            closing(Context(model, 512, 1, 2, 512, flash_attention=True)) as context,
        ):
            tokens = model.tokenize(Path(tuning.__file__).read_text())[:513]
            context.decode([Row(token, place, 0, True) for place, token in enumerate(tokens[:-1])])
            rows = map(context.logits, range(512))
            return np.mean([np.logaddexp.reduce(it) - it[n] for it, n in zip(rows, tokens[1:], strict=True)])

    assert surprise(kernels=True) == pytest.approx(surprise(kernels=False), rel=0.005)


def test_drafts_and_snapshots_change_no_token_at_the_default_settings(plain, tmp_path):
    path, request = quantized(plain, "Q4_K_M"), ask(words(300), max_tokens=150, temperature=0.9, seed=3)
    first = Worker(path, drafting=False, snapshots=tmp_path)
    expected = first.answer(request)
    first.stop()
    again = Worker(path, snapshots=tmp_path)
    drafted = again.answer(replace(request, prediction=expected.message.text))
    assert drafted.tokens == expected.tokens
    assert drafted.timings.draft_n_accepted > 100 and drafted.timings.cache_n > 250


@pytest.mark.parametrize(("theirs_ms", "keeps_kernels"), [(100, True), (9.5, True), (5, False)])
def test_bench_gives_the_kernels_up_only_where_the_library_is_clearly_faster(
    llama, monkeypatch, theirs_ms, keeps_kernels
):
    monkeypatch.setattr(tuning, "_time", lambda context, *_, **__: 10 if context.model.kernels else theirs_ms)
    assert tuning.measure(llama, "cpu", 1, 0).kernels is keeps_kernels

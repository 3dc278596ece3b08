import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gguf
import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants, file_download
from safetensors.numpy import save

from aide_daemon.errors import AideError, StorageFailed
from aide_daemon.pool import pull
from aide_daemon.pool.gguf_header import read_header
from aide_daemon.pool.profiles import load_profile
from aide_daemon.pool.pull import choose_file, ensure_model, pull_repository, split_source
from tests.mock_hub import confine, mock_hub

DATA = random.Random(0).randbytes(64_000)
PARTS = [f"Q8_0/m-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
WHOLE = "m-Q4_K_M.gguf"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("AIDE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda seconds: None))
    with mock_hub() as hub:
        hub.repositories["me/m"] = {WHOLE: DATA, "README.md": b"hi"} | {name: name.encode() for name in PARTS}
        confine(monkeypatch, hub)
        yield hub


def models(folder):
    return sorted(path.name for path in folder.rglob("[!.]*.gguf") if ".work" not in str(path))


def test_these_tests_fail_rather_than_reach_another_server(hub, monkeypatch):
    with mock_hub() as other:
        other.repositories = hub.repositories
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(hub.url, other.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        with pytest.raises(pytest.fail.Exception, match=other.url):
            pull_repository("me/m", "Q4_K_M")
    assert other.downloads == []


def test_a_quantisation_is_fetched_once(hub):
    for _ in range(2):
        assert pull_repository("me/m", "q4_k_m").read_bytes() == DATA
    assert hub.downloads == [(WHOLE, 0)]


def test_a_split_model_has_its_first_part_only_when_it_has_them_all(hub, tmp_path):
    hub.damaged = {PARTS[1]}
    with pytest.raises(AideError, match="arrived damaged"):
        pull_repository("me/m", "Q8_0")
    assert models(tmp_path) == ["m-Q8_0-00003-of-00003.gguf"]
    hub.damaged = set()
    first = pull_repository("me/m", "Q8_0")
    assert first.read_text() == PARTS[0]
    assert [path.read_text() for path in sorted(first.parent.glob("m-*"))] == PARTS


@pytest.mark.parametrize(("ranges", "resumed_at"), [(True, 20_000), (False, 0)])
def test_a_broken_download_leaves_no_model_and_resumes(hub, tmp_path, ranges, resumed_at):
    hub.cut = {WHOLE: 20_000}
    with pytest.raises(AideError, match="what has arrived is kept"):
        pull_repository("me/m", "Q4_K_M")
    assert models(tmp_path) == []
    hub.cut, hub.downloads, hub.ranges = {}, [], ranges
    assert pull_repository("me/m", "Q4_K_M").read_bytes() == DATA
    assert hub.downloads == [(WHOLE, resumed_at)]


def test_a_file_that_changed_upstream_is_not_resumed_from_the_old_one(hub):
    hub.cut = {WHOLE: 20_000}
    with pytest.raises(AideError):
        pull_repository("me/m", "Q4_K_M")
    hub.cut, hub.repositories["me/m"][WHOLE] = {}, DATA[::-1]
    path = pull_repository("me/m", "Q4_K_M")
    assert path.read_bytes() == DATA[::-1]
    assert not list(path.parent.glob(".*.incomplete"))


def test_a_profile_is_fetched_once_by_two_at_once_and_then_needs_no_hub(hub):
    profile = load_profile("qwen3.5-4b")
    hub.repositories[profile.repository] = {profile.file: DATA}
    with ThreadPoolExecutor() as threads:
        assert set(threads.map(ensure_model, ["qwen3.5-4b"] * 3)) == {profile.path}
    assert hub.downloads == [(profile.file, 0)]
    hub.repositories.clear()
    assert ensure_model("qwen3.5-4b").read_bytes() == DATA


def test_pulling_again_mends_a_damaged_file(hub):
    profile = load_profile("qwen3.5-4b")
    hub.repositories[profile.repository] = {profile.file: DATA}
    for fetch in (lambda: pull_repository("me/m", "Q4_K_M"), lambda: pull.pull_profile("qwen3.5-4b")):
        fetch().write_bytes(DATA[:100])
        assert fetch().read_bytes() == DATA


def test_no_network_says_what_to_do(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(AideError, match=r"Cannot reach http://127\.0\.0\.1.*engines add FILE"):
        ensure_model("smollm2-135m")


def test_too_little_disk_is_refused_before_any_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(StorageFailed, match=r"needs 64\.0 kB .* 1\.0 kB is free.*AIDE_CACHE"):
        pull_repository("me/m", "Q4_K_M")
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("repository", "wanted", "words"),
    [
        ("me/other", "Q4_K_M", "has no repository me/other"),
        ("me/m/../x", "Q4_K_M", "not the name of a repository"),
        ("me/m", "Q4_0", "Choose from: Q4_K_M, Q8_0"),
        ("me/m", "Q4_K_M", "is gated"),
    ],
)
def test_what_cannot_be_had_is_explained(hub, repository, wanted, words):
    hub.gated = True
    with pytest.raises(AideError, match=words):
        pull_repository(repository, wanted)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            (401, b"{}", {"X-Error-Message": "Invalid credentials in Authorization header"}),
            "refused your token",
        ),
        ((200, b"<html>Sign in to this network</html>", {}), "does not answer as the hub does"),
        ((500, b"", {}), "answered 500"),
    ],
)
def test_an_answer_that_is_no_listing_is_explained(hub, answer, words):
    hub.instead = answer
    with pytest.raises(AideError, match=words):
        pull_repository("me/m", "Q4_K_M")


def test_a_file_too_large_for_the_hubs_plain_downloads_is_refused_with_another_way(hub, monkeypatch):
    monkeypatch.setattr(constants, "MAX_HTTP_DOWNLOAD_SIZE", 1000)
    with pytest.raises(AideError, match=f"hf download me/m {WHOLE}"):
        pull_repository("me/m", "Q4_K_M")
    assert hub.downloads == []


def test_a_listed_name_cannot_leave_the_cache(hub, tmp_path):
    hub.repositories["me/m"] = {"../../../out/m-Q4_K_M.gguf": DATA}
    with pytest.raises(AideError, match="no GGUF model"):
        pull_repository("me/m", "Q4_K_M")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (["m.Q6_K.gguf", "m.Q6_K_L.gguf"], "q6_k"),
        (["m-Q4_0.gguf", "m-IQ4_0.gguf", "m-Q4_0_4_4.gguf"], "Q4_0"),
        (["m-F16.gguf", "m-BF16.gguf", "mmproj-F16.gguf"], "F16"),
        (["m-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "MTP/mtp-m-Q8_0.gguf"], "Q8_0"),
        (["m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf"], "Q4_K_M"),
        (["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf"], "Q4_K_M"),
        (["m-q4_0.gguf", "m-q4_0-00001-of-00002.gguf", "m-q4_0-00002-of-00002.gguf"], "Q4_0"),
        (["x/a-Q4_0.gguf", "b-Q4_0.gguf"], "a-q4_0.gguf"),
    ],
)
def test_the_right_file_is_chosen(names, wanted):
    assert choose_file("me/m", reversed(names), wanted) == names[0]


def test_two_models_of_one_quantisation_are_not_guessed_between():
    with pytest.raises(AideError, match="Name one of"):
        choose_file("me/m", ["a-Q4_0.gguf", "b-Q4_0.gguf"], "Q4_0")


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("me/m", "Q4_K_M"),
        (" hf.co/me/m:Q8_0", "Q8_0"),
        ("https://huggingface.co/me/m/tree/main", "Q4_K_M"),
        ("https://huggingface.co/me/m/resolve/main/x/m.gguf?download=true", "x/m.gguf"),
    ],
)
def test_a_repository_may_be_pasted_as_a_link(source, wanted):
    assert split_source(source) == ("me/m", wanted)


def tiny_tensors():
    shapes = {"embed_tokens": (32, 64), "norm": (64,), "layers.0.self_attn.o_proj": (64, 64)}
    shapes |= {"layers.0.self_attn.q_proj": (64, 64), "layers.0.self_attn.k_proj": (32, 64)}
    shapes |= {"layers.0.self_attn.v_proj": (32, 64)}
    # Each row holds its own number.
    return {
        f"model.{name}.weight": np.indices(shape)[0].astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


def tiny_checkpoint():
    config = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 32}
    config |= {"num_attention_heads": 16, "num_key_value_heads": 8, "max_position_embeddings": 128}
    config |= {
        "model_type": "llama",
        "rms_norm_eps": 1e-5,
        "rope_theta": 1000,
        "bos_token_id": 0,
        "eos_token_id": 0,
        "pad_token_id": 0,
    }
    tokenizer = {
        "model": {"vocab": {f"t{n}": n for n in range(32)}, "merges": [["t", "1"]]},
        "added_tokens": [],
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"unk_token": "t0", "chat_template": "{{ messages }}"}).encode(),
        "model.safetensors": save(tiny_tensors()),
    }


def test_a_checkpoint_is_converted_and_an_interrupted_start_goes_on_from_there(hub, monkeypatch):
    profile = load_profile("smollm2-135m")
    hub.repositories[profile.repository] = tiny_checkpoint()

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pull, "_quantize", interrupt)
        ensure_model("smollm2-135m")
    assert not profile.path.exists()

    hub.repositories.clear()
    path = ensure_model("smollm2-135m")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    rows = {name: gguf.dequantize(it.data, it.tensor_type).round() for name, it in tensors.items()}
    assert tensors["blk.0.attn_q.weight"].tensor_type == gguf.GGMLQuantizationType.Q8_0
    assert list(rows["blk.0.attn_q.weight"][:8, 0]) == [0, 2, 1, 3, 4, 6, 5, 7]
    assert list(rows["blk.0.attn_k.weight"][:8, 0]) == [0, 2, 1, 3, 4, 6, 5, 7]
    assert list(rows["blk.0.attn_v.weight"][:8, 0]) == list(range(8))
    assert read_header(path).template == "{{ messages }}"
    assert not list(path.parent.glob(".*.work"))


def test_a_checkpoint_in_parts_is_converted_with_its_template_and_added_tokens(hub):
    profile, files = load_profile("smollm3-3b"), tiny_checkpoint()
    del files["model.safetensors"]
    tensors = list(tiny_tensors().items())
    tokenizer = json.loads(files["tokenizer.json"])
    del tokenizer["model"]["vocab"]["t30"], tokenizer["model"]["vocab"]["t31"]
    tokenizer["added_tokens"] = [
        {"id": 31, "content": "<think>", "special": False},
        {"id": 30, "content": "<|im_end|>", "special": True},
    ]
    hub.repositories[profile.repository] = files | {
        "config.json": files["config.json"].replace(b'"llama"', b'"smollm3"'),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b"{}",
        "chat_template.jinja": "{# ─ #}".encode(),
        "model-00001-of-00002.safetensors": save(dict(tensors[:2])),
        "model-00002-of-00002.safetensors": save(dict(tensors[2:])),
    }
    path = ensure_model("smollm3-3b")
    header, reader = read_header(path), gguf.GGUFReader(path)
    assert (header.architecture, header.template, len(reader.tensors)) == ("smollm3", "{# ─ #}", 6)
    assert reader.fields["tokenizer.ggml.tokens"].contents()[-3:] == ["t29", "<|im_end|>", "<think>"]
    assert reader.fields["tokenizer.ggml.token_type"].contents()[-3:] == [1, 3, 4]


@pytest.mark.real
def test_the_real_smallest_model_is_what_its_profile_says():
    profile, header = load_profile("smollm2-135m"), read_header(ensure_model("smollm2-135m"))
    assert header.trained_context == profile.context
    assert header.size == pytest.approx(profile.size, rel=0.03)
    assert "<|im_start|>" in header.template

"""A SmolLM checkpoint as an unquantised GGUF file, one tensor in memory at a time."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the checkpoint's bfloat16)
import numpy as np
from safetensors import safe_open
from tqdm import tqdm

from aide_daemon.store.files import replacing

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
WEIGHTS, TEMPLATE = ".safetensors", "chat_template.jinja"
# llama.cpp's name for the way that each architecture's text is split before it is tokenised.
PRETOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}


def convert(checkpoint: Mapping[str, Path], target: Path, name: str) -> None:
    config, tokenizer, settings = (json.loads(checkpoint[file].read_bytes()) for file in SETTINGS)
    if TEMPLATE in checkpoint:
        settings["chat_template"] = checkpoint[TEMPLATE].read_text("utf-8")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shapes, homes = {}, {}
    for path in (path for file, path in checkpoint.items() if file.endswith(WEIGHTS)):
        with safe_open(path, "numpy") as weights:
            for key in weights.keys():  # noqa: SIM118
                shapes[key], homes[key] = weights.get_slice(key).get_shape(), path

    with replacing(target) as scratch:
        writer = gguf.GGUFWriter(scratch, config["model_type"])
        writer.add_name(name)
        _describe_model(writer, config)
        _describe_tokenizer(writer, tokenizer, settings, config)
        for key, shape in shapes.items():
            # llama.cpp wants norms in full precision; matrices keep their bits.
            kind = gguf.GGMLQuantizationType.BF16 if len(shape) > 1 else gguf.GGMLQuantizationType.F32
            dtype = np.dtype(np.uint16 if len(shape) > 1 else np.float32)
            renamed = str(names.get_name(key, try_suffixes=[".weight"]))
            writer.add_tensor_info(renamed, shape, dtype, math.prod(shape) * dtype.itemsize, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for key in tqdm(shapes, desc=f"Converting {name}", unit=" tensors", disable=None):
            writer.write_tensor_data(_read_tensor(homes[key], key, config))
        writer.close()


def _read_tensor(path: Path, key: str, config: Mapping[str, Any]) -> np.ndarray:
    # Opened afresh, or the mapping would keep the whole checkpoint resident.
    with safe_open(path, "numpy") as weights:
        tensor: np.ndarray = weights.get_tensor(key)
    if tensor.ndim == 1:
        return tensor.astype(np.float32)
    tensor = tensor.astype("bfloat16", copy=False).view(np.uint16)
    if key.endswith(("q_proj.weight", "k_proj.weight")):
        # The checkpoint rotates the two halves of a head; llama.cpp rotates neighbours.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    return tensor


def _describe_model(writer: gguf.GGUFWriter, config: Mapping[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter,
    tokenizer: Mapping[str, Any],
    settings: Mapping[str, Any],
    config: Mapping[str, Any],
) -> None:
    vocabulary = tokenizer["model"]["vocab"] | {
        added["content"]: added["id"] for added in tokenizer["added_tokens"]
    }
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = {
        added["content"]: gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        for added in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRETOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    if unknown := settings.get("unk_token"):
        writer.add_unk_token_id(vocabulary[unknown])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])

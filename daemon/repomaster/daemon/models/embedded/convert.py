"""A Llama-architecture checkpoint to an 8-bit GGUF file, one tensor at a time and without torch."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from repomaster.shared.errors import RepoMasterError

_Q8 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32
_STORED_AS = {"BF16": gguf.GGMLQuantizationType.BF16, "F16": gguf.GGMLQuantizationType.F16, "F32": _F32}
# llama.cpp knows how text is split by name; these are the steps of tokenizer.json behind each name.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}


def check_convertible(source: Path) -> None:
    """Refuse what would convert into a model that talks nonsense."""
    config = _read(source / "config.json")
    if config.get("model_type") != "llama":
        raise _unsupported(f"its architecture is {config.get('model_type')}, not llama")
    if _rope(config).get("rope_type", _rope(config).get("type", "default")) != "default":
        raise _unsupported("it scales its rotary positions")
    if config.get("quantization_config") or config.get("attention_bias"):
        raise _unsupported("its weights are quantized or have biases")
    _splitter(_read(source / "tokenizer.json"))


def convert(source: Path, target: Path, on_progress: Callable[[int, int], None]) -> None:
    config = _read(source / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, source, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors: dict[str, LocalTensor] = {}
    for file in sorted(source.glob("*.safetensors")):
        with SafetensorsLocal(file) as stored:
            for theirs, tensor in stored.items():
                if theirs.endswith("inv_freq"):  # llama.cpp computes it
                    continue
                ours = names.get_name(theirs, try_suffixes=(".weight", ".bias"))
                if ours is None or tensor.dtype not in _STORED_AS:
                    raise _unsupported(f"its tensor {theirs} is of an unknown kind")
                tensors[ours] = tensor

    for name, tensor in tensors.items():
        kind = _kind(tensor)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    heads = {"attn_q": config["num_attention_heads"], "attn_k": _key_heads(config)}
    done, total = 0, sum(tensor.data_range.size for tensor in tensors.values())
    for name, tensor in tensors.items():
        stored_bytes = tensor.mmap_bytes().reshape(*tensor.shape[:-1], -1)
        values = gguf.dequantize(stored_bytes, _STORED_AS[tensor.dtype])
        if count := heads.get(name.split(".")[-2]):
            values = _interleave_halves(values, count)
        writer.write_tensor_data(gguf.quantize(values, _kind(tensor)))
        done += tensor.data_range.size
        on_progress(done, total)
    writer.close()
    with open(target, "rb") as written:  # the source is deleted next, so a power cut must not hollow this
        os.fsync(written.fileno())


def _kind(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    block = gguf.GGML_QUANT_SIZES[_Q8][0]
    return _Q8 if len(tensor.shape) == 2 and tensor.shape[1] % block == 0 else _F32


def _interleave_halves(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates row i of a head with row i + half; ggml rotates neighbouring rows."""
    half = len(weights) // heads // 2
    rows = np.arange(len(weights)).reshape(heads, 2, half).transpose(0, 2, 1)
    return weights[rows.ravel()]


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_heads(config))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.get("rope_theta") or _rope(config).get("rope_theta", 10_000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, size: int) -> None:
    tokenizer = _read(source / "tokenizer.json")
    entries = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", ()):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    ordered = [entries.get(number, (f"[unused {number}]", gguf.TokenType.UNUSED)) for number in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer))
    writer.add_token_list([text for text, _ in ordered])
    writer.add_token_types([kind for _, kind in ordered])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any]) -> str:
    first = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in first.get("pretokenizers", [first]))
    if tokenizer["model"].get("type", "BPE") != "BPE" or steps not in _SPLITTERS:
        raise _unsupported("its tokenizer is not of SmolLM's or GPT-2's kind")
    return _SPLITTERS[steps]


def _key_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_scaling") or config.get("rope_parameters") or {}


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))


def _unsupported(reason: str) -> RepoMasterError:
    return RepoMasterError(
        f"it cannot be converted, as {reason}; name a ready file as local:owner/repo:file.gguf"
    )

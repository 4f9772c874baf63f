"""Turn a SmolLM checkpoint into an 8-bit GGUF file, a tensor at a time and without torch."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from retinue.core.progress_log import progress_log

_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
_Type = gguf.GGMLQuantizationType


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: list[int]
    file: Path
    offset: int

    def read(self) -> NDArray[np.float32]:
        halves = np.fromfile(self.file, "<u2", count=np.prod(self.shape), offset=self.offset)
        # A bfloat16 is the upper half of a float32.
        whole: NDArray[np.uint32] = np.left_shift(halves, 16, dtype=np.uint32)
        return whole.view(np.float32).reshape(self.shape)


def convert(checkpoint: Path, target: Path) -> None:
    config = _read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        _describe_network(writer, config)
        _describe_tokenizer(writer, checkpoint, config)
        _write(writer, list(_tensors(checkpoint)), config)
    finally:
        writer.close()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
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


def _describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    types = {t["content"]: kinds.CONTROL if t["special"] else kinds.USER_DEFINED for t in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, kinds.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(checkpoint: Path) -> Iterator[_Tensor]:
    for shard in sorted(checkpoint.glob("*.safetensors")):
        with shard.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            entries = json.loads(file.read(length))
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"expected BF16 weights, found {entry['dtype']}")
            yield _Tensor(name, entry["shape"], shard, 8 + length + entry["data_offsets"][0])


def _write(writer: gguf.GGUFWriter, tensors: list[_Tensor], config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for tensor in tensors:
        kind = _type_of(tensor)
        size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
        name = names.get_name(tensor.name, try_suffixes=(".weight",)) or tensor.name
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    progress_log.info("Converting the model. This is done only once.")
    for tensor in tqdm(tensors, unit=" tensors", leave=False, disable=None):  # on a terminal only
        weights = tensor.read()
        if tensor.name.endswith("q_proj.weight"):
            weights = _interleave(weights, config["num_attention_heads"])
        elif tensor.name.endswith("k_proj.weight"):
            weights = _interleave(weights, config["num_key_value_heads"])
        writer.write_tensor_data(gguf.quantize(weights, _type_of(tensor)))


def _type_of(tensor: _Tensor) -> _Type:
    """Choose 8 bits. At 4, SmolLM3 is twice as fast, but often talks instead of calling a tool."""
    return _Type.F32 if len(tensor.shape) == 1 else _Type.Q8_0


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)

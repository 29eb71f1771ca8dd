"""Convert a Hugging Face folder to a GGUF file laid out as llama.cpp's converter does, without PyTorch.

    to_gguf.py FOLDER OUT.gguf KIND

For tests: it knows llama, qwen2, qwen3 and gpt2, with byte-level tokenizers.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

Json = dict[str, Any]
Array = NDArray[np.float32]

KINDS = {"f32": Type.F32, "f16": Type.F16, "bf16": Type.BF16, "q8_0": Type.Q8_0, "q4_0": Type.Q4_0, "q5_0": Type.Q5_0}
GPT2_KEYS = {
    "num_hidden_layers": "n_layer",
    "hidden_size": "n_embd",
    "num_attention_heads": "n_head",
    "max_position_embeddings": "n_positions",
}


def read_json(path: Path) -> Json:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def read_config(folder: Path) -> Json:
    """The config in one spelling: Llama's keys, with every RoPE setting under `rope`."""
    config = read_json(folder / "config.json")
    if config["model_type"] == "gpt2":
        config |= {key: config[own] for key, own in GPT2_KEYS.items()}
        config["intermediate_size"] = config.get("n_inner") or 4 * config["n_embd"]
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    config["head_dim"] = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    config["rope"] = {"rope_theta": config.get("rope_theta", 10_000), "rope_type": rope.get("type", "default")} | rope
    return config


def read_tensors(folder: Path) -> Iterator[tuple[str, Array]]:
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    for shard in sorted(set(shards)) or ["model.safetensors"]:
        content = (folder / shard).read_bytes()
        for name, tensor in sorted(safetensors.deserialize(content)):  # type: ignore[no-untyped-call, unused-ignore]
            if not name.endswith((".attn.bias", ".attn.masked_bias")):
                values = gguf.dequantize(np.frombuffer(tensor["data"], np.uint8), Type[tensor["dtype"]])
                yield name, values.reshape(tensor["shape"])


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if config["model_type"] == "gpt2":
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
        return
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_rope(writer, config["rope"], config["head_dim"])


def add_rope(writer: gguf.GGUFWriter, rope: Json, head_dim: int) -> None:
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(head_dim)
    if rope["rope_type"] == "llama3":
        frequencies = float(rope["rope_theta"]) ** (-np.arange(0, head_dim, 2) / head_dim)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        unscaled = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        writer.add_tensor("rope_freqs.weight", (1 / (unscaled + (1 - unscaled) / rope["factor"])).astype(np.float32))
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        if rope["rope_type"] == "yarn":
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def add_sampling(writer: gguf.GGUFWriter, generation: Json) -> None:
    for key, add in (
        ("temperature", writer.add_sampling_temp),
        ("top_k", writer.add_sampling_top_k),
        ("top_p", writer.add_sampling_top_p),
    ):
        if key in generation:
            add(generation[key])


def pre_tokenizer_name(tokenizer: Json) -> str:
    """GGUF names the way of splitting text, where tokenizer.json spells it out."""
    first = tokenizer["pre_tokenizer"].get("pretokenizers", [tokenizer["pre_tokenizer"]])[0]
    if first["type"] == "Split":
        return "llama-bpe" if r"\p{N}{1,3}" in first["pattern"]["Regex"] else "qwen2"
    return {"ByteLevel": "gpt-2", "Digits": "smollm"}[first["type"]]


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, rows: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    entries = [(f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(rows)]
    for token, index in tokenizer["model"]["vocab"].items():
        entries[index] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer_name(tokenizer))
    writer.add_token_list([token for token, _ in entries])
    writer.add_token_types([kind for _, kind in entries])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def interleave(values: Array, heads: int) -> Array:
    """Reorders each head's rows so that RoPE's pairs (i, i + half) become neighbours."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def rearrange(name: str, values: Array, config: Json) -> Array:
    if config["model_type"] == "gpt2" and name.startswith("blk."):
        return values.T
    if config["model_type"] == "llama" and ".attn_q." in name:
        return interleave(values, config["num_attention_heads"])
    if config["model_type"] == "llama" and ".attn_k." in name:
        return interleave(values, config["num_key_value_heads"])
    return values


def stored_type(name: str, values: Array, wanted: Type) -> Type:
    if values.ndim == 1 or name == "position_embd.weight":
        return Type.F32
    return wanted if values.shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0] == 0 else Type.F16


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Json, wanted: Type) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config["model_type"].upper()], config["num_hidden_layers"])
    for source, values in read_tensors(folder):
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"{folder}: GGUF has no name for the tensor {source}")
        arranged = np.ascontiguousarray(rearrange(name, values, config))
        kind = stored_type(name, arranged, wanted)
        writer.add_tensor(name, gguf.quantize(arranged, kind), raw_dtype=kind)


def convert(folder: Path, out: Path, kind: str) -> None:
    """Writes the model in `folder` to `out`, with its matrices in the type that `kind` names."""
    config = read_config(folder)
    writer = gguf.GGUFWriter(out, config["model_type"])
    add_shape(writer, config)
    add_sampling(writer, read_json(folder / "generation_config.json"))
    add_tokenizer(writer, folder, config["vocab_size"])
    add_tensors(writer, folder, config, KINDS[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("kind", choices=KINDS)
    convert(**vars(parser.parse_args()))

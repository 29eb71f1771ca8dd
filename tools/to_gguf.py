"""Convert a Hugging Face folder to a GGUF file laid out as llama.cpp's converter does, without PyTorch.

    to_gguf.py FOLDER OUT.gguf KIND

For tests: it knows the families that pagoda serves, with byte-level tokenizers.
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
ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3", "qwen3_moe": "qwen3moe", "gpt_oss": "gpt-oss"}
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
    config["local_rope"] = rope.get("sliding_attention")
    rope = rope.get("full_attention") or rope
    config["architecture"] = ARCHITECTURES.get(config["model_type"], config["model_type"])
    config["rope"] = {"rope_theta": config.get("rope_theta", 10_000), "rope_type": rope.get("type", "default")} | rope
    return config


def read_tensors(folder: Path) -> dict[str, Any]:
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    tensors = {}
    for shard in sorted(set(shards)) or ["model.safetensors"]:
        content = (folder / shard).read_bytes()
        for name, tensor in sorted(safetensors.deserialize(content)):  # type: ignore[no-untyped-call, unused-ignore]
            if not name.endswith((".attn.bias", ".attn.masked_bias")):
                data = np.frombuffer(tensor["data"], np.uint8)
                values = data if tensor["dtype"] == "U8" else gguf.dequantize(data, Type[tensor["dtype"]])
                tensors[name] = values.reshape(tensor["shape"])
    return tensors


def join_mxfp4(blocks: Any, scales: Any) -> Any:
    """GGUF's blocks: the exponent, then 16 bytes of which byte j holds values j and j + 16."""
    codes = np.stack([blocks & 15, blocks >> 4], axis=-1).reshape(*scales.shape, 32)
    joined = np.concatenate([scales[..., None], codes[..., :16] | codes[..., 16:] << 4], axis=-1)
    return joined.reshape(*scales.shape[:2], -1)


def stack_experts(tensors: dict[str, Any], experts: int) -> Iterator[tuple[str, Any]]:
    """The tensors with each layer's experts as three stacks of outputs x inputs. Bytes stand for MXFP4."""
    for name, values in tensors.items():
        scope, _, part = name.partition(".experts.")
        if not part:
            yield name + ".weight" * name.endswith("sinks"), values
        elif part.startswith("0."):
            yield (
                f"{scope}.experts.{part[2:]}",
                np.stack([tensors[f"{scope}.experts.{e}.{part[2:]}"] for e in range(experts)]),
            )
        elif part.endswith("_proj_bias"):
            yield from split_gate_and_up(name.removesuffix("_bias") + ".bias", values)
        elif part.endswith("_blocks"):
            stem = name.removesuffix("_blocks")
            yield from split_gate_and_up(f"{stem}.weight", join_mxfp4(values, tensors[f"{stem}_scales"]))
        elif part.endswith("_proj"):
            yield from split_gate_and_up(f"{name}.weight", values.swapaxes(1, 2))


def split_gate_and_up(name: str, stack: Any) -> list[tuple[str, Any]]:
    if "gate_up" not in name:
        return [(name, stack)]
    return [(name.replace("gate_up", "gate"), stack[:, 0::2]), (name.replace("gate_up", "up"), stack[:, 1::2])]


def count_experts(config: Json) -> int:
    return int(config.get("num_experts") or config.get("num_local_experts") or 0)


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
    if config["local_rope"]:
        writer.add_rope_freq_base_swa(config["local_rope"]["rope_theta"])
    # llama.cpp's converter leaves Mistral's window out.
    if config.get("sliding_window") and config["model_type"] in ("mistral", "gemma3_text", "gpt_oss"):
        writer.add_sliding_window(config["sliding_window"])
    if count_experts(config):
        writer.add_expert_count(count_experts(config))
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config.get("moe_intermediate_size") or config["intermediate_size"])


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
    if config["architecture"] == "gemma3" and name.endswith("norm.weight"):
        return values + 1
    if config["architecture"] in ("llama", "smollm3") and ".attn_q." in name:
        return interleave(values, config["num_attention_heads"])
    if config["architecture"] in ("llama", "smollm3") and ".attn_k." in name:
        return interleave(values, config["num_key_value_heads"])
    return values


def stored_type(name: str, values: Array, wanted: Type) -> Type:
    if values.ndim == 1 or name.endswith(("position_embd.weight", "ffn_gate_inp.weight", ".bias")):
        return Type.F32
    return wanted if values.shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0] == 0 else Type.F16


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Json, wanted: Type) -> None:
    (architecture,) = [key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == config["architecture"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for source, values in stack_experts(read_tensors(folder), count_experts(config)):
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"{folder}: GGUF has no name for the tensor {source}")
        arranged = np.ascontiguousarray(rearrange(name, values, config))
        kind = Type.MXFP4 if values.dtype == np.uint8 else stored_type(name, arranged, wanted)
        writer.add_tensor(name, arranged if kind == Type.MXFP4 else gguf.quantize(arranged, kind), raw_dtype=kind)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(folder: Path, out: Path, kind: str, tensors_per_file: int = 0) -> None:
    """Writes the model in `folder` to `out`, with its matrices in the type that `kind` names."""
    config = read_config(folder)
    writer = gguf.GGUFWriter(out, config["architecture"], split_max_tensors=tensors_per_file)
    add_shape(writer, config)
    add_sampling(writer, read_json(folder / "generation_config.json"))
    add_tokenizer(writer, folder, config["vocab_size"])
    add_tensors(writer, folder, config, KINDS[kind])
    finish(writer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("kind", choices=KINDS)
    convert(**vars(parser.parse_args()))

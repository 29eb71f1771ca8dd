"""Write tests/golden/models: a tiny random model of each family in both formats, and what transformers makes of it.

Needs PyTorch and transformers.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from to_gguf import convert
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding
from transformers.utils.quantization_config import Mxfp4Config

OUT = Path(__file__).parent.parent / "tests/golden/models"
TOKENS = 300
EMBEDDING_ROWS = 310  # no multiple of a kernel's tile
PROMPT_TOKENS = 41  # longer than every window
PROMPTS_TRIED = 200
POSITIONS = [0, 1, 15, 16, 33, 40]  # both sides of a page's edge, and the ends
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}

END, CHAT_START, CHAT_END = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = """The user asks and the assistant answers. The system keeps each sequence in pages, and the pages in one pool.
When the pool is full, the oldest page that nothing is using makes room for the next one. Hello there, hello world."""
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
QWEN_YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 32_768}
GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}


@dataclass
class Recipe:
    kind: str
    config: dict[str, Any]
    sampling: dict[str, float] = field(default_factory=dict)
    shard_size: str = "1MB"
    old_spelling: bool = False
    layers: int = 2
    model_type: str | None = None  # where it is not the recipe's name
    mxfp4: bool = False
    has_gguf: bool = True


def shape(hidden: int, ffn: int, heads: int, kv_heads: int, context: int, **others: Any) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": context,
    } | others


RECIPES = {
    "llama": Recipe(
        "bf16", shape(64, 64, 4, 2, 131_072, rope_parameters=LLAMA3_ROPE, rms_norm_eps=1e-5), shard_size="100KB"
    ),
    "qwen2": Recipe(
        "f16", shape(64, 96, 4, 1, 131_072, rope_parameters=QWEN_YARN, tie_word_embeddings=True), old_spelling=True
    ),
    "qwen3": Recipe(
        "bf16",
        shape(32, 96, 6, 2, 40_960, head_dim=32, rope_parameters={"rope_theta": 1e6}, tie_word_embeddings=True),
        sampling={"temperature": 0.6, "top_k": 20, "top_p": 0.95},
    ),
    "gpt2": Recipe("f32", {"n_embd": 32, "n_head": 2, "n_positions": 512}),
    "mistral": Recipe(
        "bf16", shape(32, 64, 4, 2, 32_768, head_dim=16, sliding_window=20, rope_parameters={"rope_theta": 1e6})
    ),
    "smollm3": Recipe("bf16", shape(32, 32, 2, 1, 65_536, rope_parameters={"rope_theta": 5e6}), layers=4),
    "gemma3": Recipe(
        "bf16",
        shape(32, 32, 2, 1, 131_072, head_dim=32, query_pre_attn_scalar=32, sliding_window=24)
        | {"rope_parameters": GEMMA_ROPE},
        layers=6,
        model_type="gemma3_text",
    ),
    "qwen3_moe": Recipe(
        "bf16",
        shape(32, 64, 4, 2, 40_960, head_dim=16, rope_parameters={"rope_theta": 1e6})
        | {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "norm_topk_prob": True},
    ),
    "gpt_oss": Recipe(
        "bf16", shape(32, 64, 4, 2, 131_072, head_dim=16, num_local_experts=6, sliding_window=16), mxfp4=True
    ),
    "gpt_oss_bf16": Recipe(
        "bf16",
        shape(32, 16, 2, 1, 131_072, head_dim=16, num_local_experts=3, num_experts_per_tok=2, sliding_window=16),
        model_type="gpt_oss",
        has_gguf=False,
    ),
}

# Settings that GGUF cannot hold, or that the models above leave out: changes to a folder's config.json.
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    ("mistral", {"sliding_window": None}),
    ("smollm3", {"no_rope_layers": [0, 1, 0, 1], "layer_types": None, "use_sliding_window": True, "sliding_window": 7}),
    ("qwen3_moe", {"norm_topk_prob": False, "use_sliding_window": True, "sliding_window": 33}),
    (
        "gemma3",
        {"query_pre_attn_scalar": 21, "layer_types": None, "sliding_window_pattern": 3, "rope_parameters": None}
        | {"rope_theta": 5e5, "rope_local_base_freq": 2e4, "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    ),
]

# RoPE at real head sizes, with the options that the tiny models leave out.
ROPE_CASES: list[tuple[int, dict[str, Any]]] = [
    (128, {"rope_type": "default", "rope_theta": 1e6}),
    (64, {"rope_type": "linear", "rope_theta": 1e4, "factor": 8.0}),
    (128, LLAMA3_ROPE),
    (128, QWEN_YARN),
    (64, QWEN_YARN | {"rope_theta": 150_000.0, "beta_fast": 24.0, "beta_slow": 2.0, "truncate": False}),
    (64, QWEN_YARN | {"mscale": 1.0, "mscale_all_dim": 0.707}),
    (64, QWEN_YARN | {"attention_factor": 1.25}),
]


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    path.write_text(json.dumps(value, indent=indent) + "\n")


def make_tokenizer(family: str) -> Tokenizer:
    """Splits text as the family's real models do, so that GGUF has a name for the way."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=family == "llama"))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=family == "gpt2")
    words = Regex(WORDS.replace("DIGITS", r"\p{N}{1,3}" if family == "llama" else r"\p{N}"))
    split = pre_tokenizers.Sequence([pre_tokenizers.Split(words, "isolated"), to_bytes])
    tokenizer.pre_tokenizer = to_bytes if family == "gpt2" else split
    tokenizer.decoder = decoders.ByteLevel()
    if family.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    specials = [END] if family == "gpt2" else [END, CHAT_START, CHAT_END]
    trainer = trainers.BpeTrainer(  # type: ignore[no-untyped-call, unused-ignore]
        vocab_size=TOKENS - len(specials), initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    tokenizer.add_special_tokens(specials)
    return tokenizer


def write_tokenizer(family: str, folder: Path) -> list[int]:
    """Returns the ids that end an answer, the usual one first."""
    tokenizer = make_tokenizer(family)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    ends = [END] if family == "gpt2" else [CHAT_END, END]
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": ends[0]}
    if family == "llama":
        (folder / "chat_template.jinja").write_text(TEMPLATE)
    elif family != "gpt2":
        config["chat_template"] = TEMPLATE
    write_json(folder / "tokenizer_config.json", config, indent=2)
    return [tokenizer.get_vocab()[token] for token in ends]


def randomise(model: torch.nn.Module, hidden: int, norm_offset: float) -> None:
    """Scores spread over a few units, so attention is sharp, and no norm or bias is at its neutral value."""
    for name, values in model.named_parameters():
        if name.endswith("bias"):
            values.data.normal_(0, 0.2)
        elif values.ndim == 1:
            values.data.normal_((1.5 if name.endswith(("q_norm.weight", "k_norm.weight")) else 1) - norm_offset, 0.2)
        else:
            gain = 1.5 if any(part in name for part in ("q_proj", "k_proj", "c_attn", "embed", "wte", "lm_head")) else 1
            values.data.normal_(0, gain / hidden**0.5)


def respell(path: Path) -> None:
    """Rewrites a config as transformers 4 wrote it."""
    config = json.loads(path.read_text())
    rope = config.pop("rope_parameters")
    rope["type"] = rope.pop("rope_type")
    config |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope, "torch_dtype": config.pop("dtype")}
    config["sliding_window"] = 4096  # without use_sliding_window, and so without effect
    del config["layer_types"]
    write_json(path, config, indent=2)


def pack_experts(folder: Path) -> None:
    """Replaces gpt-oss's experts with random MXFP4 ones. Their gates and ups are large enough to be clamped."""
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, outputs = tensors.pop(name).shape
        blocks, exponent = (experts, outputs, inputs // 32), 124 if "gate_up" in name else 118
        tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(exponent, exponent + 2, blocks, dtype=torch.uint8)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    change_config(folder, {"quantization_config": {"quant_method": "mxfp4"}})


def change_config(folder: Path, changes: dict[str, Any]) -> None:
    write_json(folder / "config.json", json.loads((folder / "config.json").read_text()) | changes, indent=2)


def write_folder(family: str, recipe: Recipe, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    ends = write_tokenizer(family, folder)
    ids = {"bos_token_id": None, "eos_token_id": ends[0]} | ({"pad_token_id": None} if family == "smollm3" else {})
    config = AutoConfig.for_model(
        recipe.model_type or family, num_hidden_layers=recipe.layers, vocab_size=EMBEDDING_ROWS, **ids, **recipe.config
    )
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call, unused-ignore]
    randomise(model, config.hidden_size, norm_offset=1 if family == "gemma3" else 0)
    model.to(DTYPES[recipe.kind]).save_pretrained(folder, max_shard_size=recipe.shard_size)
    write_json(folder / "generation_config.json", {"do_sample": True, "eos_token_id": ends} | recipe.sampling, indent=2)
    if recipe.old_spelling:
        respell(folder / "config.json")
    if recipe.mxfp4:
        pack_experts(folder)


def load(folder: Path) -> Any:
    options = (
        {"quantization_config": Mxfp4Config(dequantize=True)} if "mxfp4" in (folder / "config.json").read_text() else {}
    )
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager", **options)
    return torch.nn.Module.float(model)  # MXFP4 is unpacked to BF16, which holds it exactly


def choose_prompt(model: Any) -> torch.Tensor:
    """With experts, a prompt whose routing has no close call, so that rounding does not change which experts run."""
    active = getattr(model.config, "num_experts_per_tok", None)
    if not active:
        return torch.randint(TOKENS, (PROMPT_TOKENS,))
    prompts = torch.randint(TOKENS, (PROMPTS_TRIED, PROMPT_TOKENS))
    scores = torch.stack(model(prompts, output_router_logits=True).router_logits).sort(descending=True).values
    margins = (scores[..., active - 1] - scores[..., active]).reshape(-1, *prompts.shape)
    return prompts[margins.amin(dim=(0, 2)).argmax()]


def reference_logits(model: Any, positions: list[int]) -> dict[str, Any]:
    tokens = choose_prompt(model)
    rows = model(tokens[None]).logits[0, positions].tolist()
    logits = [[round(logit, 5) for logit in row] for row in rows]
    return {"tokens": tokens.tolist(), "positions": positions, "logits": logits}


def reference_variant(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(OUT / name, Path(scratch) / name)
        change_config(folder, changes)
        return {"model": name, "changes": changes} | reference_logits(load(folder), POSITIONS[-1:])


def reference_rope(head_dim: int, parameters: dict[str, Any]) -> dict[str, Any]:
    settings = {"head_dim": head_dim, "max_position_embeddings": 131_072}
    config: Any = AutoConfig.for_model("llama", rope_parameters=dict(parameters), **settings)
    rotary = LlamaRotaryEmbedding(config)
    return {
        "config": settings | {"rope_parameters": parameters},
        "frequencies": rotary.inv_freq.tolist(),
        "magnitude": rotary.attention_scaling,
    }


def main() -> None:
    for family, recipe in RECIPES.items():
        torch.manual_seed(0)
        write_folder(family, recipe, OUT / family)
        if recipe.has_gguf:
            convert(OUT / family, OUT / f"{family}.gguf", recipe.kind)
        write_json(OUT / f"{family}.logits.json", reference_logits(load(OUT / family), POSITIONS))
    write_json(OUT / "variants.json", [reference_variant(*variant) for variant in VARIANTS])
    write_json(OUT / "rope.json", [reference_rope(*case) for case in ROPE_CASES])


if __name__ == "__main__":
    main()

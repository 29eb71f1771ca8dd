"""Write tests/golden/adapters: random LoRA adapters for the tiny models, and what PEFT makes of them.

Needs PyTorch, transformers and PEFT, and the models from golden_models.py.
"""

import shutil
from typing import Any

import torch
from golden_models import OUT as MODELS
from golden_models import POSITIONS, load, reference_logits, write_json
from peft import LoraConfig, PeftModel, get_peft_model

OUT = MODELS.parent / "adapters"
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]

# The base model, the type that the adapter is saved in, and its settings.
RECIPES: dict[str, tuple[str, torch.dtype, dict[str, Any]]] = {
    "default": ("llama", torch.float32, {}),
    "patterns": (
        "llama",
        torch.bfloat16,
        {"target_modules": "all-linear", "r": 4, "lora_alpha": 3, "use_rslora": True}
        | {"rank_pattern": {"^model.layers.0.self_attn.k_proj": 1, "k_proj": 5, r"1\.mlp\.(up|down)_proj": 2}}
        | {"alpha_pattern": {"o_proj": 1.5, "proj": 100}},
    ),
    "output": ("smollm3", torch.bfloat16, {"target_modules": ["k_proj", "lm_head"], "r": 2, "lora_alpha": 4}),
    "fused": ("gpt2", torch.float16, {"target_modules": "all-linear", "r": 3, "fan_in_fan_out": True}),
    "some_layers": (
        "gemma3",
        torch.bfloat16,
        {"target_modules": ["gate_proj", "q_proj"], "layers_to_transform": [1, 5]},
    ),
    "beside_experts": ("qwen3_moe", torch.bfloat16, {"target_modules": ATTENTION, "r": 2, "lora_alpha": 4}),
}


def write_adapter(name: str, base: str, dtype: torch.dtype, settings: dict[str, Any]) -> None:
    model = get_peft_model(load(MODELS / base), LoraConfig(task_type="CAUSAL_LM", **settings))
    for parameter, values in model.named_parameters():
        if "lora_B" in parameter:
            values.data.normal_(0, 0.2)
    model.peft_config["default"].base_model_name_or_path = base
    model.to(dtype).save_pretrained(str(OUT / name), save_embedding_layers=name == "output")
    (OUT / name / "README.md").unlink()


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    references = []
    for name, (base, dtype, settings) in RECIPES.items():
        torch.manual_seed(0)
        write_adapter(name, base, dtype, settings)
        adapted = PeftModel.from_pretrained(load(MODELS / base), OUT / name)
        references.append({"adapter": name, "base": base} | reference_logits(adapted, POSITIONS[-2:]))
    write_json(OUT / "logits.json", references)


if __name__ == "__main__":
    main()

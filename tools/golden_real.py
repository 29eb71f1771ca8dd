"""Write tests/golden/real: what transformers answers, in float32, with two small public models.

Needs PyTorch and transformers, and downloads the models.
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

OUT = Path(__file__).parent.parent / "tests/golden/real"
MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
TOP_TOKENS = 20
GREEDY_TOKENS = 16

PROMPTS = [
    "The days of the week are Monday, Tuesday,",
    "def fibonacci(n):\n    if n < 2:\n        return n\n    return",
    "A café in Zürich sells 12 pastries for 30 francs. The owner said that",
    "A lighthouse stands on a rock at the mouth of the harbour. Every evening its keeper climbs the stairs, cleans "
    "the lens and lights the lamp, and every morning she writes down the ships that have passed in the night. One "
    "winter a storm lasted for nine days, and no boat could bring her oil. On the tenth day, the keeper of the",
]
CHATS = [
    [{"role": "user", "content": "What is the capital of France?"}],
    [
        {"role": "system", "content": "Answer in one word."},
        {"role": "user", "content": "What colour is the sky?"},
        {"role": "assistant", "content": "Blue."},
        {"role": "user", "content": "And grass? 🌱"},
    ],
]


def completion_case(model: Any, tokenizer: Any, prompt: str) -> dict[str, Any]:
    tokens = tokenizer.encode(prompt)
    top = model(torch.tensor([tokens])).logits[0, -1].log_softmax(-1).topk(TOP_TOKENS)
    answer: list[int] = []
    while len(answer) < GREEDY_TOKENS:
        answer.append(int(model(torch.tensor([tokens + answer]), logits_to_keep=1).logits[0, -1].argmax()))
    if tokenizer.eos_token_id in answer:
        raise ValueError(f"the answer to {prompt!r} ends early; choose another prompt")
    return {
        "prompt": prompt,
        "tokens": tokens,
        "top": [[int(token), round(float(logprob), 5)] for token, logprob in zip(top.indices, top.values, strict=True)],
        "greedy": tokenizer.decode(answer, clean_up_tokenization_spaces=False),
    }


def chat_case(tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, Any]:
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return {"messages": messages, "prompt": prompt, "tokens": tokenizer.encode(prompt, add_special_tokens=False)}


def main() -> None:
    torch.set_grad_enabled(False)
    OUT.mkdir(parents=True, exist_ok=True)
    for short_name, name in MODELS.items():
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
        golden = {"model": name, "cases": [completion_case(model, tokenizer, prompt) for prompt in PROMPTS]}
        if tokenizer.chat_template:
            golden["chats"] = [chat_case(tokenizer, messages) for messages in CHATS]
        (OUT / f"{short_name}.json").write_text(json.dumps(golden) + "\n")


if __name__ == "__main__":
    main()

"""Tiny models that call tools: a random one for each format, and one that recites a script."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import MODELS, Daemon
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer

TEMPLATES = Path(__file__).parent / "templates"
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]

# By format: the special tokens, of which the first ends a turn, and the other added tokens.
FORMATS = {
    "hermes": (["<|im_end|>"], TAGS),
    "smollm3": (["<|im_end|>"], TAGS),
    "llama3": (["<|eot_id|>", "<|eom_id|>", "<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"], []),
    "mistral": (["</s>", "[INST]", "[/INST]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[AVAILABLE_TOOLS]"], []),
    "harmony": (["<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>"], []),
}

# A token each. They cut tags, names and strings, and one holds the end of a call and the start of the next.
SCRIPT = [
    "<think>",
    "\nOslo needs",
    " a look.\n",
    "</think>",
    "\n\nOne",
    " moment.",
    "\n<tool_",
    'call>\n{"name": "weat',
    'her", "arguments": {"city":',
    ' "Os',
    'lo"}}\n</tool_call>\n<tool_call>\n{"name": "clock", "arguments": {',
    "}}\n</tool_call>",
]
REASONING, CONTENT = "Oslo needs a look.", "One moment."
CALLS = [("weather", {"city": "Oslo"}), ("clock", {})]

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Tromsø"]}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTIONS = [
    {"name": "weather", "description": "Today's.", "parameters": CITY},
    {"name": "clock", "description": "The time.", "parameters": {"type": "object", "properties": {}}},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
QUESTION = {"role": "user", "content": "Rain?"}

# What the Hermes template must show of the script and the results of its calls, in whichever dialect they come back.
REPLAY = f"<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant\n{''.join(SCRIPT)}<|im_end|>\n" + "".join(
    f"<|im_start|>user\n<tool_response>\n{result}\n</tool_response><|im_end|>\n" for result in ("wet", "noon")
)


def write_text_files(folder, template, specials, others):
    """Returns the tokenizer."""
    tokenizer = Tokenizer.from_file(str(MODELS / "qwen3/tokenizer.json"))
    tokenizer.add_special_tokens(specials)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in others])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": specials[0]}))
    shutil.copy(TEMPLATES / f"{template}.jinja", folder / "chat_template.jinja")
    return tokenizer


@contextmanager
def random_model(folder, format):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(MODELS / "qwen3" / name, folder)
    write_text_files(folder, format, *FORMATS[format])
    with Daemon(folder, "--kv-tokens", "16k", "--threads", 1) as daemon:
        yield daemon


@contextmanager
def reciting_model(folder):
    """Its layer does nothing, so a token depends on the one before alone. Any not in the script starts it."""
    tokenizer = write_text_files(folder, "hermes", ["<|im_end|>"], SCRIPT)
    width, rows = 32, tokenizer.get_vocab_size()
    embedding, output = np.zeros((2, rows, width), np.float32)
    embedding[:, 0] = 1
    for place, token in enumerate(map(tokenizer.token_to_id, [*SCRIPT, "<|im_end|>"])):
        embedding[token] = np.eye(width)[place + 1]
        output[token, place] = 8
    tensors = {"model.embed_tokens.weight": embedding, "lm_head.weight": output}
    for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        tensors[f"model.{name}.weight"] = np.ones(width, np.float32)
    for name in [f"self_attn.{part}" for part in "qkvo"] + [f"mlp.{part}" for part in ("gate", "up", "down")]:
        tensors[f"model.layers.0.{name}_proj.weight"] = np.zeros((width, width), np.float32)
    save_file(tensors, folder / "model.safetensors")
    shape = {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = {"model_type": "llama", "vocab_size": rows, "max_position_embeddings": 4096, "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config | shape))
    with Daemon(folder, "--kv-tokens", "16k", "--threads", 1) as daemon:
        yield daemon


def prompt_of(daemon, messages, **fields):
    """Its tokens and its text."""
    tokens = json.loads(daemon.request("POST", "/tokenize", {"messages": messages} | fields).text)["tokens"]
    return tokens, json.loads(daemon.request("POST", "/detokenize", {"tokens": tokens}).text)["prompt"]


def chat_round_trip():
    """The script and its results, as messages of the chat dialect."""
    calls = [{"id": name, "function": {"name": name, "arguments": json.dumps(input)}} for name, input in CALLS]
    return [
        QUESTION,
        {"role": "assistant", "content": CONTENT, "reasoning": REASONING, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "weather", "content": "wet"},
        {"role": "tool", "tool_call_id": "clock", "content": "noon"},
    ]

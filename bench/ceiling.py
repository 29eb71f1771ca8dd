"""The most that any server could do on each workload, given the machine's bandwidth and arithmetic rates.

A step's floor is, for the weights and for attention each, the larger of bytes / bandwidth and operations / peak rate.
A workload's floor adds up its steps, with every reusable prefix reused.
"""

from __future__ import annotations

import re
import subprocess
import sys
from dataclasses import astuple, dataclass
from pathlib import Path

import gguf


@dataclass(frozen=True)
class Machine:
    bytes_s: float
    int8_s: float
    bf16_s: float
    f32_s: float

    @staticmethod
    def measure() -> Machine:
        program = Path(__file__).parents[1] / "build/bench/kernel_bench"
        line = subprocess.run([program, "--only", "ceilings"], capture_output=True, text=True, check=True).stdout
        print(line, end="", file=sys.stderr)
        return Machine(*(float(number) * 1e9 for number in re.findall(r"([\d.]+) G", line)))

    @staticmethod
    def best(readings: list[Machine]) -> Machine:
        return Machine(*(max(rates) for rates in zip(*map(astuple, readings), strict=True)))


@dataclass(frozen=True)
class ModelCost:
    kind: str  # the type of the first layer's weights
    layer_bytes: int
    output_bytes: int
    layer_operations: int  # for each token
    output_operations: int
    kv_bytes: int  # for each cached token
    attention_operations: int  # for each pair of query and cached token

    @staticmethod
    def read(path: Path) -> ModelCost:
        tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        layers = [tensor for name, tensor in tensors.items() if name.startswith("blk.")]
        output = tensors.get("output.weight", tensors["token_embd.weight"])

        def rows(part: str) -> int:
            return sum(int(tensor.shape[1]) for tensor in layers if tensor.name.endswith(f".{part}.weight"))

        return ModelCost(
            kind=tensors["blk.0.attn_q.weight"].tensor_type.name,
            layer_bytes=sum(int(tensor.n_bytes) for tensor in layers),
            output_bytes=int(output.n_bytes),
            layer_operations=2 * sum(int(tensor.n_elements) for tensor in layers),
            output_operations=2 * int(output.n_elements),
            kv_bytes=4 * rows("attn_k"),
            attention_operations=4 * rows("attn_q"),
        )


def ceilings(
    machine: Machine, model: ModelCost, scale: float, lengths: dict[str, float]
) -> dict[str, dict[str, float]]:
    """`lengths` has the real prompt lengths of the workloads with one user; the others' lengths average out."""
    rate = {"BF16": machine.bf16_s, "F16": machine.f32_s, "F32": machine.f32_s}.get(model.kind, machine.int8_s)
    int16_s = 2 * machine.f32_s  # of attention: a 16-bit dot product does two multiply-adds a lane

    def step_s(users: int, tokens: float, own: float, common: float = 0) -> float:
        """Each user adds `tokens` to `own` cached tokens and `common` shared ones, and samples once."""
        operations = users * (tokens * model.layer_operations + model.output_operations)
        weights = max((model.layer_bytes + model.output_bytes) / machine.bytes_s, operations / rate)
        pairs = users * tokens * (common + own + tokens / 2)
        read = (common + users * own) * model.kv_bytes
        return weights + max(read / machine.bytes_s, pairs * model.attention_operations / int16_s)

    def turn_s(users: int, prompt: float, answer: int, own: float = 0, common: float = 0) -> float:
        decode = sum(step_s(users, 1, own + prompt + done, common) for done in range(answer - 1))
        return step_s(users, prompt, own, common) + decode

    def alone(prompt: float) -> dict[str, float]:
        prefill_s = step_s(1, prompt, 0)
        return {"prefill_tok_s": prompt / prefill_s, "decode_tok_s": 95 / (turn_s(1, prompt, 96) - prefill_s)}

    chat_s = step_s(1, 400 * scale, 0)
    chat_s += sum(turn_s(8, 64 * scale, 48, turn * (64 * scale + 48), 400 * scale) for turn in range(4))
    return {
        **{workload: alone(length) for workload, length in lengths.items()},
        "crowd": {"output_tok_s": 16 * 128 / turn_s(16, 200 * scale, 128)},
        "shared": {"output_tok_s": 16 * 96 / turn_s(16, 48 * scale, 96, 0, 1500 * scale)},
        "chat": {"output_tok_s": 8 * 4 * 48 / chat_s},
    }

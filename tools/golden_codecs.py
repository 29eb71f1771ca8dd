"""Write tests/golden/codecs.json: random blocks of each weight type, and what the gguf package reads from them."""

import json
from pathlib import Path

import gguf
import numpy as np

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"]


def case(name: str, rng: np.random.Generator) -> dict[str, object]:
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    while True:
        data = rng.integers(0, 256, max(1, 64 // block_values) * block_bytes, np.uint8)
        values = gguf.quants.dequantize(data, kind)
        if np.isfinite(values).all():
            return {"bytes": data.tolist(), "values": values.tolist()}


def main() -> None:
    rng = np.random.default_rng(0)
    lines = [f'"{name}": {json.dumps(case(name, rng))}' for name in TYPES]
    (Path(__file__).parents[1] / "tests/golden/codecs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

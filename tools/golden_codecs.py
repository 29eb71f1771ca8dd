"""Write tests/golden/codecs.json: random blocks of each weight type, as the gguf package reads and writes them."""

import json
from pathlib import Path

import gguf
import numpy as np

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"]
TYPES += ["Q4_1", "Q5_1", "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"]


def case(name: str, rng: np.random.Generator) -> dict[str, object]:
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    while True:
        data = rng.integers(0, 256, max(1, 64 // block_values) * block_bytes, np.uint8)
        values = gguf.quants.dequantize(data, kind)
        if np.isfinite(values).all():
            return {"bytes": data.tolist(), "values": values.tolist()}


def quantized(rng: np.random.Generator) -> dict[str, object]:
    """Blocks of ordinary, tiny and zero values, and what the package makes of them."""
    values = (rng.normal(size=(5, 32)) * [[1], [0.02], [300], [1e-4], [0]]).astype(np.float32)
    blocks = {name: gguf.quants.quantize(values, gguf.GGMLQuantizationType[name]) for name in ["Q8_0", "Q4_0"]}
    return {"values": values.ravel().tolist()} | {name: data.ravel().tolist() for name, data in blocks.items()}


def main() -> None:
    rng = np.random.default_rng(0)
    lines = [f'"{name}": {json.dumps(case(name, rng))}' for name in TYPES]
    lines.append(f'"quantized": {json.dumps(quantized(rng))}')
    (Path(__file__).parents[1] / "tests/golden/codecs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

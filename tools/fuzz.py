#!/usr/bin/env python3
"""Builds the libFuzzer targets in tests/fuzz, and runs them one after another from seeds of our own."""

import argparse
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-fuzz"
GOLDEN = ROOT / "tests/golden"
WRITTEN = tomllib.loads((ROOT / "tests/fuzz/seeds.toml").read_text())

# A template may take 100 million steps, which the sanitizers make slow.
LIMITS = ["-timeout=300", "-rss_limit_mb=3072", "-max_len=16384"]


def gguf_headers() -> Iterator[bytes]:
    """Each ends just after its last tensor's entry: mutating weights would be a waste."""
    for path in GOLDEN.glob("models/*.gguf"):
        data = path.read_bytes()
        yield data[: max(data.rfind(b".weight"), data.rfind(b".bias")) + 64]


def safetensors_header(path: Path) -> bytes:
    data = path.read_bytes()
    return data[: 8 + int.from_bytes(data[:8], "little")]


def as_one_object(paths: Iterable[Path]) -> bytes:
    files = {p.name: safetensors_header(p)[8:] if p.suffix == ".safetensors" else p.read_bytes() for p in paths}
    return json.dumps({name: json.loads(text) for name, text in files.items()}, separators=(",", ":")).encode()


def model_folders() -> Iterator[bytes]:
    for config in GOLDEN.glob("models/*/config.json"):
        yield as_one_object([config])
        yield as_one_object([config, config.with_name("generation_config.json"), *config.parent.glob("model*")])
    yield safetensors_header(GOLDEN / "adapters/fused/adapter_model.safetensors")
    for variant in json.loads((GOLDEN / "models/variants.json").read_text()):
        settings = json.loads((GOLDEN / "models" / variant["model"] / "config.json").read_text())
        yield json.dumps({"config.json": settings | variant["changes"]}).encode()


def tokenizer_files() -> Iterator[bytes]:
    for folder in [*GOLDEN.glob("tokenizers/*/"), GOLDEN / "models/qwen3"]:
        yield as_one_object(folder.glob("tokenizer*.json"))
        yield from (path.read_bytes() for path in folder.glob("vocab.gguf"))


def templates() -> Iterator[bytes]:
    yield from (case[1].encode() for case in json.loads((GOLDEN / "jinja.json").read_text())["cases"])
    yield from (path.read_bytes() for path in ROOT.glob("tests/e2e/templates/*"))


def encoded(texts: list[str]) -> list[bytes]:
    return [text.encode() for text in texts]


def after_each_choice(count: int, texts: list[str]) -> list[bytes]:
    return [bytes([choice]) + text for choice in range(count) for text in encoded(texts)]


@dataclass
class Target:
    seeds: Callable[[], Iterable[bytes]]
    sources: list[str]  # under src/; their short string literals are the fuzzer's dictionary


TARGETS = {
    "gguf": Target(gguf_headers, ["formats", "model"]),
    "safetensors": Target(model_folders, ["formats", "model"]),
    "tokenizer": Target(tokenizer_files, ["text/bpe"]),
    "text": Target(lambda: after_each_choice(24, json.loads((GOLDEN / "tokenizers/texts.json").read_text())), []),
    "jinja": Target(templates, ["text/jinja"]),
    "schema": Target(lambda: encoded(WRITTEN["schema"]), ["text/grammar"]),
    "reply": Target(lambda: after_each_choice(64, WRITTEN["reply"]), ["text/reply"]),
    "request": Target(lambda: encoded(WRITTEN["request"]), ["proto"]),
}


def dictionary(folders: list[str]) -> str:
    source = "".join(path.read_text() for folder in folders for path in (ROOT / "src" / folder).glob("*.cpp"))
    words = re.findall(r'"[!#-\[\]-~]{1,40}"', re.sub(r"#include.*", "", source))
    return "\n".join(sorted(set(words)))


def build(names: list[str]) -> None:
    subprocess.run([ROOT / "tools/install_packages", "clang-22", "libclang-rt-22-dev", "llvm-22"], check=True)
    subprocess.run(["cmake", "-S", ROOT, "--preset", "fuzz", "--log-level=WARNING"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", *(f"{name}_fuzz" for name in names)], check=True)


def run(name: str, seconds: int) -> bool:
    """Returns whether it found nothing. What it learns stays in its corpus, for the next run."""
    folder = BUILD / "runs" / name
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [*LIMITS, f"-max_total_time={seconds}", "-entropic_scale_per_exec_time=1", "-print_final_stats=1"]
    if words := dictionary(TARGETS[name].sources):
        (folder / "words").write_text(words)
        flags.append("-dict=words")
    before = os.times()
    with (folder / "log").open("w") as log:
        status = subprocess.call([BUILD / f"tests/fuzz/{name}_fuzz", *flags, corpus], cwd=folder, stderr=log)
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{name}: {f'see {log.name}' if status else 'nothing found'}, after {cpu_seconds:.0f} s of CPU", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: %(default)s)")
    options = parser.parse_args()
    build(options.targets)
    return sum(not run(name, options.seconds) for name in options.targets)


if __name__ == "__main__":
    sys.exit(main())

"""Which cards ./run builds for, on made-up machines."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent.parent / "tools/cuda_architectures"


def choose(folder, cards, release):
    programs = {
        "nvidia-smi": f"printf '%s\\n' {cards}" if cards else "echo No devices were found; exit 6",
        "nvcc": f"[ $1 = --version ] && echo 'tools, release {release}, V' || printf 'compute_%s\\n' 75 80 86 89 90",
    }
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run([SCRIPT], capture_output=True, text=True, env=environment, check=True)


@pytest.mark.parametrize(
    ("cards", "expected"), [("", "86"), ("8.9", "89"), ("8.9 8.6 8.9 6.1", "86;89"), ("12.0", "90"), ("7.5", "86")]
)
def test_it_builds_for_the_cards_that_it_finds(tmp_path, cards, expected):
    result = choose(tmp_path, cards, "12.4")
    assert (result.stdout, result.stderr) == (expected + "\n", "")


def test_a_card_without_a_usable_toolkit_gets_advice(tmp_path):
    result = choose(tmp_path, "8.6", "11.8")
    assert result.stdout == "" and "developer.nvidia.com/cuda-downloads" in result.stderr
    assert choose(tmp_path, "", "11.8").stderr == ""

"""`pagoda inspect` and `pagoda plan`, as they are typed."""

import json
import subprocess

import pytest
from harness import BINARY, MODELS

QWEN25 = ["--layers", 28, "--kv-heads", 4, "--head-dim", 128, "--parameters", "7.6B"]


def run(*arguments, status=0):
    result = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def plan(*arguments):
    return json.loads(run("plan", *arguments, "--json"))


def test_inspect_shows_the_blueprint_the_parts_and_the_tensors():
    text = run("inspect", MODELS / "gpt_oss", "--tensors")
    for part in ("GQA: 4 query and 2 KV heads", "6 experts", "16 tokens, in 1 of the layers", "headers agree", "█"):
        assert part in text
    assert any("layers.1.self_attn.sinks" in line and "BF16" in line for line in text.splitlines())


def test_inspect_reads_a_bare_config():
    bare, whole = (json.loads(run("inspect", MODELS / path, "--json")) for path in ("llama/config.json", "llama"))
    for key in ("parameters", "tensors", "kv_bytes_per_token"):
        assert bare[key] == whole[key] > 0


def test_plan_takes_dimensions_by_hand():
    report = plan(*QWEN25, "-c", "32k", "--users", 2)
    assert (report["weights_bytes"], report["kv_bytes"]) == (15_200_000_000, 2 * 32_768 * 57_344)
    assert report["total_bytes"] == report["weights_bytes"] + report["kv_bytes"] + report["overhead_bytes"]
    assert plan(*QWEN25, "--bits", 4.5)["weights_bytes"] == plan(*QWEN25, "--quantize", "q4_0")["weights_bytes"]


def test_what_plan_says_fits_is_the_most_that_does():
    model = [*QWEN25, "--memory", "16GiB"]
    report = plan(*model, "-c", "8k", "--users", 2)
    for figures, types in ((report, []), (report["with_8_bit_cache"], ["-ctk", "q8_0", "-ctv", "q8_0"])):
        for excess in (0, 1):
            assert plan(*model, *types, "-c", figures["longest_context"] + excess, "--users", 2)["fits"] != excess
            assert plan(*model, *types, "-c", "8k", "--users", figures["most_users"] + excess)["fits"] != excess
    text = run("plan", *model, "-c", "32k", "--users", 2)
    for part in ("weights", "KV cache", "overhead", "does not fit in 16.0 GiB", "longest context", "8-bit cache"):
        assert part in text


def test_plan_counts_a_models_weights_as_they_will_be_loaded():
    sizes = [plan(MODELS / "mistral", *flags)["weights_bytes"] for flags in ([], ["--quantize", "q8_0"])]
    assert sizes[0] == json.loads(run("inspect", MODELS / "mistral", "--json"))["weights_bytes"]
    assert 0.53 < sizes[1] / sizes[0] < 0.54


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan"], "give a MODEL"),
        (["plan", "--layers", 2], "--kv-heads"),
        (["plan", *QWEN25, "--parameters", "7.6"], "--parameters: '7.6'"),
        (["plan", *QWEN25, "--users", 0], "--users: '0'"),
        (["plan", *QWEN25, "--memory", "lots"], "--memory: 'lots'"),
        (["plan", "--layers", 1024, "--kv-heads", 1024, "--head-dim", 1024], "beyond any machine"),
        (["inspect", "./absent"], "No such file"),
        (["inspect", MODELS / "llama/tokenizer.json"], "model_type is missing"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause):
    (line,) = run(*arguments, status=1).splitlines()
    assert cause in line

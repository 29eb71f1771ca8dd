"""Several models and adapters behind one address, each by its own name."""

import json

import numpy as np
import pytest
from harness import GOLDEN, MODELS, Daemon, run, together

ADAPTER = f"tuned={GOLDEN}/adapters/default"


@pytest.fixture(scope="module")
def several():
    with Daemon(MODELS / "llama", MODELS / "gpt2", "--lora", ADAPTER, "--kv-size", "4MiB", "--threads", 1) as daemon:
        yield daemon


def test_each_is_listed_with_its_context_and_an_adapter_with_its_parent(several):
    llama, tuned, gpt2 = several.client.models.list().data
    assert [(card.id, card.parent) for card in (llama, tuned, gpt2)] == [
        ("llama", None),
        ("tuned", "llama"),
        ("gpt2", None),
    ]
    assert tuned.max_model_len == llama.max_model_len > gpt2.max_model_len == 512
    assert several.request("GET", "/v1/models/").text == several.request("GET", "/v1/models").text


def test_each_name_answers_as_its_reference_does(several):
    references = {name: json.loads((MODELS / f"{name}.logits.json").read_text()) for name in ("llama", "gpt2")}
    references["tuned"] = json.loads((GOLDEN / "adapters/logits.json").read_text())[0]

    def ask(name):
        prompt = references[name]["tokens"]
        return several.client.completions.create(model=name, prompt=prompt, max_tokens=1, logprobs=5)

    for reply in together(ask, list(references)):
        logits = np.array(references[reply.model]["logits"][-1][:300])
        expected = np.sort(logits - np.logaddexp.reduce(logits))[::-1][:5].tolist()
        assert list(reply.choices[0].logprobs.top_logprobs[0].values())[:5] == pytest.approx(expected, abs=0.1)


def test_a_name_cannot_stand_for_two_things():
    result = run("serve", MODELS / "llama", "--lora", ADAPTER, "--alias", "tuned", "--port", 0)
    assert result.returncode != 0
    assert "'tuned' is given to two" in result.stderr

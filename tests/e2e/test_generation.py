"""What a request's fields do to its answer."""

import json
import math
from functools import partial

import numpy as np
import openai
import pytest
from harness import MODELS, Daemon

SEEDED = {"seed": 7, "ignore_eos": True, "max_tokens": 48}
END = 299  # <|im_end|> in the tiny models


def text_of(daemon, prompt="hello", **fields):
    return daemon.complete(prompt, **SEEDED | fields).choices[0].text


def tokens_of(daemon, prompt="hello", **fields):
    return daemon.complete(prompt, logprobs=0, **SEEDED | fields).choices[0].logprobs.tokens


@pytest.mark.parametrize("suffix", ["", ".gguf"])
@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "gpt2"])
def test_logprobs_match_transformers(family, suffix):
    golden = json.loads((MODELS / f"{family}.logits.json").read_text())
    with Daemon(MODELS / f"{family}{suffix}", "--kv-tokens", 512) as daemon:
        reply = daemon.complete([golden["tokens"][: at + 1] for at in golden["positions"]], max_tokens=1, logprobs=5)
    for choice, row in zip(reply.choices, golden["logits"], strict=True):
        logits = np.array(row[:300])  # the other rows are no tokens
        expected = np.sort(logits - np.logaddexp.reduce(logits))[::-1][:5].tolist()
        assert list(choice.logprobs.top_logprobs[0].values())[:5] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_joined_deltas_equal_the_whole_answer(tiny, seed):
    fields = SEEDED | {"seed": seed, "n": 3, "logprobs": True, "top_logprobs": 2, "stop": ["e", "ab"][: seed % 3]}
    whole = tiny.chat("hello", **fields)
    chunks = [chunk.choices[0] for chunk in tiny.chat("hello", stream=True, **fields)]
    for choice in whole.choices:
        own = [chunk for chunk in chunks if chunk.index == choice.index]
        assert "".join(chunk.delta.content for chunk in own) == choice.message.content
        assert [entry for chunk in own for entry in chunk.logprobs.content] == choice.logprobs.content
        assert [chunk.finish_reason for chunk in own] == [None] * (len(own) - 1) + [choice.finish_reason]
    assert len({choice.message.content for choice in whole.choices}) == 3


def test_text_is_the_tokens_bytes_decoded(tiny):
    choice = tiny.chat("hello", **SEEDED, logprobs=True, logit_bias={id: -100 for id in (297, 298, END)}).choices[0]
    data = b"".join(bytes(entry.bytes) for entry in choice.logprobs.content)
    assert choice.message.content == data.decode(errors="replace")


def test_a_stop_string_cuts_the_text_wherever_it_falls(tiny):
    text = text_of(tiny)
    for start in range(0, len(text) - 3, 4):
        stops = [text[start : start + 3], *(f"never {i}" for i in range(12))]
        chunks = [chunk.choices[0] for chunk in tiny.complete("hello", stream=True, stop=stops, **SEEDED)]
        assert "".join(chunk.text for chunk in chunks) == text[: text.index(stops[0])]
        assert chunks[-1].finish_reason == "stop"


def test_text_held_for_a_stop_string_comes_out_at_the_end(tiny):
    text = text_of(tiny)
    assert text_of(tiny, stop=text[-4:] + "never") == text


def test_a_stop_string_ends_the_work(tiny, tiny_tokenizer):
    before = tiny.idle_metrics()["generation_tokens_total"]
    reply = tiny.complete("hello", stop="aa", n=2, logit_bias={tiny_tokenizer.token_to_id("a"): 100})
    assert reply.usage.completion_tokens == 4
    assert tiny.idle_metrics()["generation_tokens_total"] - before < 100_000


@pytest.mark.parametrize("token", ["<|im_end|>", "<|endoftext|>"])
def test_every_end_token_stops_unless_overridden(tiny, tiny_tokenizer, token):
    def ending(**fields):
        reply = tiny.complete("hello", logit_bias={tiny_tokenizer.token_to_id(token): 100}, max_tokens=9, **fields)
        assert token not in reply.choices[0].text
        return reply.usage.completion_tokens, reply.choices[0].finish_reason

    assert ending() == (1, "stop")
    assert ending(min_tokens=4) == (5, "stop")
    assert ending(ignore_eos=True) == (9, "length")


def test_a_stop_token_ends_the_answer_and_gives_no_text(tiny):
    choice = tiny.complete("hello", logit_bias={65: 100}, stop_token_ids=[65], ignore_eos=True).choices[0]
    assert (choice.text, choice.finish_reason) == ("", "stop")


def test_a_seed_repeats_an_answer_and_no_seed_does_not(tiny):
    assert text_of(tiny) == text_of(tiny) != text_of(tiny, seed=8)
    assert text_of(tiny, seed=None) != text_of(tiny, seed=None)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"top_p": 1e-6}, {"min_p": 1}, {"temperature": 1e-30}])
def test_the_narrowest_sampling_is_greedy(tiny, narrow):
    assert text_of(tiny, **narrow) == text_of(tiny, temperature=0) != text_of(tiny)


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty", "repetition_penalty"])
def test_penalties_reduce_repetition(tiny, penalty):
    greedy = {"temperature": 0, "max_tokens": 150}
    assert len(set(tokens_of(tiny, **greedy, **{penalty: 2}))) > len(set(tokens_of(tiny, **greedy)))


@pytest.mark.parametrize("model", ["qwen3", "qwen3.gguf"])
def test_sampling_defaults_are_the_models(model):
    with Daemon(MODELS / model) as daemon:
        assert text_of(daemon) == text_of(daemon, temperature=0.6, top_k=20, top_p=0.95)
        assert text_of(daemon) != text_of(daemon, temperature=1, top_k=0, top_p=1)


def test_batched_prompts_answer_as_they_do_alone(tiny, tiny_tokenizer):
    prompts = ["hello", "the pool", "a page"]
    ids = [tiny_tokenizer.encode(prompt).ids for prompt in prompts]
    alone = [choice.text for prompt in prompts for choice in tiny.complete(prompt, n=2, **SEEDED).choices]
    for batch in (prompts, ids):
        reply = tiny.complete(batch, n=2, **SEEDED)
        assert [(choice.index, choice.text) for choice in reply.choices] == list(enumerate(alone))
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (sum(map(len, ids)), 6 * 48)


def test_both_shapes_of_logprobs_agree(tiny):
    chat = tiny.chat("hi", **SEEDED, logprobs=True, top_logprobs=20).choices[0].logprobs.content
    prompt = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    legacy = tiny.complete(prompt, **SEEDED, logprobs=20).choices[0].logprobs
    assert [(entry.token, entry.logprob) for entry in chat] == list(
        zip(legacy.tokens, legacy.token_logprobs, strict=True)
    )
    for entry, top in zip(chat, legacy.top_logprobs, strict=True):
        assert [(other.token, other.logprob) for other in entry.top_logprobs] == list(top.items())[:20]
        assert sum(map(math.exp, top.values())) <= 1.0001


def test_usage_comes_last_and_on_request_in_every_chunk(tiny):
    *chunks, last = tiny.chat("hello", stream=True, stream_options={"include_usage": True}, **SEEDED)
    assert all(chunk.usage is None and chunk.choices for chunk in chunks)
    assert (last.choices, last.usage.completion_tokens) == ([], 48)
    options = {"include_usage": True, "continuous_usage_stats": True}
    counts = [
        chunk.usage.completion_tokens for chunk in tiny.chat("hello", stream=True, stream_options=options, **SEEDED)
    ]
    assert counts == sorted(counts) and counts[0] == 1 and counts[-1] == 48


def test_the_context_is_used_to_its_end_and_never_cut():
    with Daemon(MODELS / "qwen2", "-c", 64) as daemon:
        reply = daemon.complete([1] * 20, ignore_eos=True)
        assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (64, "length")
        assert daemon.chat("hi", max_completion_tokens=3, ignore_eos=True).usage.completion_tokens == 3
        for length, fields in [(70, {}), (64, {}), (60, {"max_tokens": 5}), (60, {"min_tokens": 5})]:
            words = f"This model's maximum context length is 64 tokens.*{length} in the prompt"
            with pytest.raises(openai.BadRequestError, match=words) as refusal:
                daemon.complete([1] * length, stream=True, **fields)
            assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"prompt": [1, 300]}, "`prompt` has the token id 300"),
        ({"prompt": ""}, "empty"),
        ({"prompt": []}, "empty"),
        ({"prompt": "a", "logit_bias": {"300": 1}}, "`logit_bias` has the token id 300"),
        ({"prompt": "a", "stop_token_ids": [999]}, "`stop_token_ids` has the token id 999"),
        ({"prompt": "a", "suffix": "b"}, "`suffix`"),
    ],
)
def test_what_the_model_cannot_take_is_a_400(tiny, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        tiny.complete(**fields)


def test_the_template_sees_the_whole_conversation(tmp_path, tiny_tokenizer):
    template = tmp_path / "all.jinja"
    template.write_text(
        "{{ enable_thinking }} {{ reasoning_effort }}"
        "{% for turn in messages %}|{{ turn.role }}:{{ turn.name }}:{{ turn.content }}"
        "{% if turn.content == 'no' %}{{ raise_exception('not that') }}{% endif %}{% endfor %}"
    )
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "name": "a", "content": [{"type": "text", "text": "Rain"}, {"type": "text", "text": "?"}]},
        {"role": "assistant", "content": None},
    ]
    fields = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "low", "tools": []}
    prompt = "False low|system::Be brief.|user:a:Rain?|assistant::"
    with Daemon(MODELS / "llama", "--chat-template", template) as daemon:
        assert daemon.reads_as(partial(daemon.chat, messages, **fields), tiny_tokenizer.encode(prompt).ids)
        with pytest.raises(openai.BadRequestError, match="not that"):
            daemon.chat("no")

"""Sharing, pressure and cancellation, as clients and /metrics see them."""

import json
import random
from contextlib import ExitStack

import pytest
from harness import MODELS, Daemon, together, wait_for

ENDLESS = {"prompt": "hello", "ignore_eos": True}  # to the end of a context of 128k


def random_tokens(seed, count):
    return random.Random(seed).choices(range(256), k=count)


def cached(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


def test_twelve_requests_that_arrive_together_compute_their_prefix_once(tiny):
    prefix = random_tokens("shared", 2000)
    before = tiny.idle_metrics()
    replies = together(lambda i: tiny.complete(prefix + [i] * 5, max_tokens=1), range(12))
    after = tiny.idle_metrics()
    computed = after["computed_tokens_total"] - before["computed_tokens_total"]
    assert computed <= len(prefix) + 12 * 5
    assert computed == sum(reply.usage.prompt_tokens - cached(reply) for reply in replies)
    assert after["prefix_cache_hits_total"] - before["prefix_cache_hits_total"] == sum(map(cached, replies))


def test_reuse_is_exact_to_the_token_and_changes_no_answer(tiny):
    prompt = random_tokens("exact", 100)
    first, again = (tiny.complete(prompt, seed=1, max_tokens=8, logprobs=3) for _ in range(2))
    assert first.choices == again.choices
    assert cached(again) == 99
    assert cached(tiny.complete([*prompt[:37], 290], max_tokens=1)) == 37


def test_demand_of_three_times_the_pool_fails_nobody_and_changes_no_answer(tiny):
    def ask(daemon, i):
        return daemon.complete(random_tokens(i, 56), seed=i, max_tokens=200, ignore_eos=True, logprobs=1)

    with Daemon(MODELS / "llama", "--kv-tokens", 1024) as daemon:
        batch = daemon.complete([random_tokens(-i, 56) for i in range(1, 13)], max_tokens=200, ignore_eos=True)
        assert batch.usage.total_tokens == 3 * 1024
        assert daemon.idle_metrics()["num_preemptions_total"] > 0
        replies = together(lambda i: ask(daemon, i + 100), range(12))
        metrics = daemon.idle_metrics()
    assert [reply.choices for reply in replies] == [ask(tiny, i + 100).choices for i in range(12)]
    assert max(map(cached, replies)) < 3, "resuming is no cache hit"
    assert metrics["kv_pages:free"] + metrics["kv_pages:cached"] == 1024 / 16


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt_tokens", [1, 100_000], ids=["decode", "prefill"])
def test_hanging_up_frees_the_work(tiny, stream, prompt_tokens):
    before = tiny.idle_metrics()["computed_tokens_total"]
    with tiny.begin(**ENDLESS | {"prompt": random_tokens(stream, prompt_tokens), "stream": stream, "n": 2}):
        wait_for(lambda: tiny.metrics()["computed_tokens_total"] > before)
        assert tiny.request("GET", "/health").status == 200
    assert tiny.idle_metrics()["computed_tokens_total"] - before < 50_000


def test_a_full_queue_says_when_to_retry_and_empties_when_clients_leave(tiny):
    with ExitStack() as clients:
        for _ in range(2):
            connection = clients.enter_context(tiny.begin(**ENDLESS | {"prompt": ["a"] * 8, "n": 128, "stream": True}))
            assert connection.recv(12) == b"HTTP/1.1 200"
        response = tiny.request("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1})
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert json.loads(response.text)["error"]["code"] == "queue_full"
    tiny.idle_metrics()
    assert tiny.complete("a", max_tokens=1).usage.completion_tokens == 1


def test_metrics_count_what_was_served():
    with Daemon(MODELS / "qwen3.gguf", "--kv-tokens", 256) as daemon:
        for _ in range(2):
            daemon.complete([5] * 20, max_tokens=4, ignore_eos=True)
        metrics = daemon.idle_metrics()
    expected = {
        "cache_config_info:16:16": 1,
        "kv_cache_usage_perc": 0,
        "prompt_tokens_total": 40,
        "generation_tokens_total": 8,
        "prefix_cache_queries_total": 40,
        "prefix_cache_hits_total": 19,
        "computed_tokens_total": 21 + 2 * 3,
        "request_success_total:length": 2,
        "request_success_total:stop": 0,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_count": 6,
        "e2e_request_latency_seconds_count": 2,
        "request_prompt_tokens_sum": 40,
        "request_generation_tokens_sum": 8,
    }
    assert {name: metrics[name] for name in expected} == expected

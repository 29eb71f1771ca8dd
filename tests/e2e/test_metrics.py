"""The names, labels and values at /metrics."""

import math

from harness import MODELS, Daemon, run
from prometheus_client.parser import text_string_to_metric_families

VLLM_NAMES = """
num_requests_running num_requests_waiting kv_cache_usage_perc cache_config_info lora_requests_info prompt_tokens_total
generation_tokens_total request_success_total prefix_cache_hits_total prefix_cache_queries_total num_preemptions_total
e2e_request_latency_seconds_bucket time_to_first_token_seconds_bucket inter_token_latency_seconds_bucket
request_time_per_output_token_seconds_bucket request_queue_time_seconds_bucket request_prefill_time_seconds_bucket
request_decode_time_seconds_bucket request_prompt_tokens_bucket request_generation_tokens_bucket
"""


def samples(daemon):
    families = text_string_to_metric_families(daemon.request("GET", "/metrics").text)
    return [sample for family in families for sample in family.samples]


def value(found, name, **labels):
    [sample] = [each for each in found if each.name == name and labels.items() <= each.labels.items()]
    return sample.value


def test_with_its_prefix_each_model_has_all_of_vllms_names_before_any_request():
    with Daemon(MODELS / "llama", MODELS / "qwen3", "--metrics-prefix", "vllm:") as daemon:
        found = samples(daemon)
    assert all(math.isfinite(sample.value) for sample in found)
    for model in ["llama", "qwen3"]:
        names = {sample.name for sample in found if sample.labels.get("model_name") == model}
        assert names >= {f"vllm:{name}" for name in VLLM_NAMES.split()}


def test_tokens_are_counted_by_model_and_by_user(tmp_path):
    roles = {"first": "user", "host": "admin"}
    keys = [run("user", "add", n, "--role", role, "--data-dir", tmp_path).stdout.strip() for n, role in roles.items()]
    with Daemon(MODELS / "llama", MODELS / "qwen3", "--data-dir", tmp_path, key=keys[1]) as daemon:
        user = daemon.using(keys[0])
        for _ in range(2):
            user.client.completions.create(
                model="qwen3", prompt=[5] * 40, max_tokens=3, extra_body={"ignore_eos": True}
            )
        assert user.request("GET", "/metrics").status == 403
        found = samples(daemon)
    assert [value(found, "pagoda_generation_tokens_total", model_name=m) for m in ["llama", "qwen3"]] == [0, 6]
    assert value(found, "pagoda_request_queue_time_seconds_count", model_name="qwen3") == 2
    kinds = ["prompt", "cached", "generated"]
    assert [value(found, "pagoda_user_tokens_total", user="first", kind=kind) for kind in kinds] == [80, 39, 6]
    assert value(found, "pagoda_user_refusals_total", user="first") == 1
    assert value(found, "pagoda_user_waiting_seconds_total", user="first") > 0

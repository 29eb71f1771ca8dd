"""Anthropic's /v1/messages, through the anthropic package."""

import json

import anthropic
import jsonschema
import openai
import pytest
from harness import MODELS, Daemon
from sdks import strict_anthropic
from tool_models import CALLS, CITY, CONTENT, FUNCTIONS, QUESTION, REASONING, TOOLS, chat_round_trip

OWN_TOOLS = [{"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS]
THINKING = {"type": "adaptive"}


def send(daemon, stream=False, **fields):
    """A stream is put together by the SDK."""
    messages = strict_anthropic(daemon).messages
    fields = {"model": daemon.model, "messages": [QUESTION], "max_tokens": 2000} | fields
    if not stream:
        return messages.create(**fields)
    with messages.stream(**fields) as events:
        return events.get_final_message()


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_trip_gives_the_prompt_that_chat_would(reciter, stream):
    message = send(reciter, stream, tools=OWN_TOOLS, thinking=THINKING)
    thinking, text, *calls = message.content
    assert (thinking.thinking, text.text, message.stop_reason) == (REASONING, CONTENT, "tool_use")
    assert [(call.name, call.input) for call in calls] == CALLS

    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": content}
        for call, content in zip(calls, ["wet", [{"type": "text", "text": "noon"}]], strict=True)
    ]
    messages = [QUESTION, {"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    system = f"Message {stream}."
    fields = {"messages": messages, "system": system, "tools": OWN_TOOLS, "thinking": THINKING}
    second = send(reciter, stream, **fields)
    same = reciter.chat([{"role": "system", "content": system}, *chat_round_trip()], tools=TOOLS).usage
    assert prompt_tokens(second) == same.prompt_tokens == same.prompt_tokens_details.cached_tokens + 1
    counted = strict_anthropic(reciter).beta.messages.count_tokens(model=reciter.model, **fields)
    assert counted.input_tokens == same.prompt_tokens


@pytest.mark.parametrize("choice", [{"type": "tool", "name": "weather"}, {"type": "any"}])
def test_a_call_can_be_forced(tiny, choice):
    message = send(tiny, tools=OWN_TOOLS[:1], tool_choice=choice | {"disable_parallel_tool_use": True})
    (call,) = message.content
    assert (call.name, message.stop_reason) == ("weather", "tool_use")
    jsonschema.validate(call.input, CITY)


def test_output_follows_a_schema(tiny):
    message = send(tiny, output_config={"format": {"type": "json_schema", "schema": CITY}})
    jsonschema.validate(json.loads(message.content[0].text), CITY)
    assert message.stop_reason == "end_turn"


@pytest.mark.parametrize("stream", [False, True])
def test_the_stop_reason_says_what_ended_the_answer(reciter, stream):
    message = send(reciter, stream, thinking=THINKING, stop_sequences=["never", "e mom"])
    assert (message.content[-1].text, message.stop_reason, message.stop_sequence) == ("On", "stop_sequence", "e mom")
    assert send(reciter, stream, max_tokens=2).stop_reason == "max_tokens"


def test_a_billing_header_does_not_defeat_the_cache(tiny):
    for call in range(2):
        system = [{"type": "text", "text": text} for text in (f"x-anthropic-billing-header: cch={call};", "Be brief.")]
        message = send(tiny, system=system, max_tokens=1)
    assert message.usage.input_tokens == 1
    assert prompt_tokens(message) == prompt_tokens(send(tiny, system="Be brief.", max_tokens=1))


def test_the_context_may_end_an_answer_but_never_cuts_a_prompt():
    with Daemon(MODELS / "qwen2", "-c", 64, "--threads", 1) as daemon:
        message = send(daemon, extra_body={"ignore_eos": True})
        assert message.stop_reason == "model_context_window_exceeded"
        assert prompt_tokens(message) + message.usage.output_tokens == 64
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long.*maximum context length is 64"):
            send(daemon, system="word " * 64)


def test_refusals_have_anthropics_shape(tiny):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    with pytest.raises(anthropic.BadRequestError, match="image") as refusal:
        send(tiny, messages=[{"role": "user", "content": [image]}])
    assert anthropic.types.ErrorResponse.model_validate(refusal.value.body).error.type == "invalid_request_error"
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        send(tiny, model="other")
    with pytest.raises(anthropic.PermissionDeniedError) as refusal:
        send(tiny, extra_headers={"Origin": "https://site.example"})
    assert anthropic.types.ErrorResponse.model_validate(refusal.value.body).error.type == "permission_error"


def test_an_error_in_mid_stream_comes_in_each_dialects_shape():
    with Daemon(MODELS / "llama", "--kv-tokens", "512k", "--threads", 1, "--grace-period", 0) as daemon:
        endless = {"model": daemon.model, "stream": True, "extra_body": {"ignore_eos": True}}
        messages = strict_anthropic(daemon).messages.create(messages=[QUESTION], max_tokens=120_000, **endless)
        chunks = daemon.client.chat.completions.create(messages=[QUESTION], **endless)
        events = daemon.client.responses.create(input="Rain?", **endless)
        daemon.process.terminate()
        with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
            list(messages)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(chunks)
        *_, error, failed = events
        assert (error.code, failed.type, failed.response.status) == ("shutting_down", "response.failed", "failed")
        daemon.process.wait()

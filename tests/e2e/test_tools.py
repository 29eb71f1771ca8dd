"""Tools, reasoning and structured output in chat completions, through the openai and LangChain packages."""

import json
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from sdks import strict_openai
from tool_models import (
    CALLS,
    CITY,
    CONTENT,
    FORMATS,
    QUESTION,
    REASONING,
    REPLAY,
    SCRIPT,
    TOOLS,
    prompt_of,
    random_model,
)

WEATHER = {"type": "function", "function": {"name": "weather"}}
STRICT_WEATHER = {"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}


class Forecast(pydantic.BaseModel):
    sky: Literal["clear", "grey"]
    degrees: int = pydantic.Field(ge=-40, le=40)
    note: str = pydantic.Field(max_length=8)


@pytest.fixture(scope="module", params=FORMATS)
def family(request, tmp_path_factory):
    with random_model(tmp_path_factory.mktemp(request.param), request.param) as daemon:
        yield daemon


def ask(daemon, stream, messages=(QUESTION,), **fields):
    """A stream is put together by the SDK."""
    completions = strict_openai(daemon).chat.completions
    if not stream:
        return completions.create(model=daemon.model, messages=messages, **fields).choices[0]
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in completions.create(model=daemon.model, messages=messages, stream=True, **fields):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def calls_of(message):
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def without_reasoning(seed):
    return {"seed": seed, "reasoning_effort": "none", "max_tokens": 4000}


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_content_and_parallel_calls_come_apart(reciter, stream):
    choice = ask(reciter, stream, tools=TOOLS)
    message = choice.message
    assert (message.reasoning, message.reasoning_content, message.content) == (REASONING, REASONING, CONTENT)
    assert (calls_of(message), choice.finish_reason) == (CALLS, "tool_calls")
    assert len({call.id for call in message.tool_calls}) == 2


def test_a_chunk_holds_one_thing_and_a_call_is_named_once(reciter):
    deltas = [chunk.choices[0].delta for chunk in reciter.chat([QUESTION], stream=True, tools=TOOLS)]
    for delta in deltas:
        assert bool(delta.content) + hasattr(delta, "reasoning") + len(delta.tool_calls or []) <= 1
    named = [(call.index, call.function.name) for delta in deltas for call in delta.tool_calls or [] if call.id]
    assert named == [(0, "weather"), (1, "clock")]


def test_no_markup_leaks_wherever_max_tokens_cuts(reciter):
    for tokens in range(1, len(SCRIPT) + 1):
        reply = reciter.chat([QUESTION], tools=TOOLS, max_tokens=tokens)
        message = reply.choices[0].message
        assert REASONING.startswith(getattr(message, "reasoning", ""))
        assert CONTENT.startswith((message.content or "").rstrip())
        assert reply.choices[0].finish_reason == "length"
    assert reply.usage.completion_tokens_details.reasoning_tokens == 3


def test_the_choice_of_tool_binds_a_model_that_wants_otherwise(reciter):
    assert calls_of(ask(reciter, False, tools=TOOLS, tool_choice="none", max_tokens=30).message) == []
    # The token that would start its second call is barred, so the first call's arguments go their own way.
    calls = ask(reciter, False, tools=TOOLS, parallel_tool_calls=False, max_tokens=30).message.tool_calls
    assert [call.function.name for call in calls] == ["weather"]


def test_a_probe_with_a_bare_tool_and_three_tokens_is_answered(reciter):
    choice = ask(reciter, False, tools=[{"type": "function", "function": {"name": "probe"}}], max_tokens=3)
    assert choice.finish_reason == "length"


def test_a_constraint_applies_only_after_the_reasoning(reciter):
    format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    message = ask(reciter, False, response_format=format).message
    assert message.reasoning == REASONING
    jsonschema.validate(json.loads(message.content), CITY)


@pytest.mark.parametrize("choice", [WEATHER, "required"], ids=["named", "required"])
def test_a_forced_call_makes_the_round_trip_in_every_format(family, choice):
    fields = {"tools": [STRICT_WEATHER], "tool_choice": choice} | without_reasoning(seed=1)
    whole, streamed = (ask(family, stream, **fields) for stream in (False, True))
    assert calls_of(whole.message) == calls_of(streamed.message) != []
    assert whole.finish_reason == streamed.finish_reason == "tool_calls"
    assert whole.message.content is None
    for name, arguments in calls_of(whole.message):
        assert name == "weather"
        jsonschema.validate(arguments, CITY)

    results = [{"role": "tool", "tool_call_id": call.id, "content": "drizzle"} for call in whole.message.tool_calls]
    messages = [QUESTION, whole.message.model_dump(), *results]
    replay = prompt_of(family, messages, tools=[STRICT_WEATHER])[1].partition("Rain?")[2]
    assert replay.index("weather") < replay.index(calls_of(whole.message)[0][1]["city"]) < replay.index("drizzle")
    answer = ask(family, False, messages, tools=[STRICT_WEATHER], tool_choice="none", max_tokens=8)
    assert answer.message.tool_calls is None


def test_a_pydantic_model_is_parsed_in_every_format(family):
    completions = strict_openai(family).chat.completions
    reply = completions.parse(
        model=family.model, messages=[QUESTION], response_format=Forecast, n=4, **without_reasoning(seed=2)
    )
    assert all(isinstance(choice.message.parsed, Forecast) for choice in reply.choices)
    assert len({choice.message.content for choice in reply.choices}) > 1


def test_json_object_and_raw_completions_are_constrained_too(tiny, tiny_tokenizer):
    closing = {tiny_tokenizer.token_to_id(token): 6 for token in '"}]'}
    reply = tiny.chat("hi", response_format={"type": "json_object"}, logit_bias=closing, seed=3)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)
    reply = tiny.complete("hi", response_format={"type": "json_schema", "json_schema": {"schema": CITY}})
    jsonschema.validate(json.loads(reply.choices[0].text), CITY)


def test_a_keyword_that_cannot_be_enforced_is_a_400_that_names_it(tiny):
    schema = {"type": "array", "contains": {"type": "string"}}
    with pytest.raises(openai.BadRequestError, match="contains"):
        tiny.chat("hi", response_format={"type": "json_schema", "json_schema": {"schema": schema}})


@tool
def weather(city: str) -> str:
    """Today's."""
    return {"Oslo": "wet"}[city]


@tool
def clock() -> str:
    """The time."""
    return "noon"


def langchain(daemon, **settings):
    return ChatOpenAI(model=daemon.model, base_url=f"{daemon.url}/v1", api_key="unused", max_retries=0, **settings)


@pytest.mark.parametrize("settings", [{}, {"streaming": True}, {"use_responses_api": True, "streaming": True}])
def test_langchain_makes_the_round_trip(reciter, settings):
    model = langchain(reciter, stream_usage=True, **settings).bind_tools([weather, clock])
    messages = [HumanMessage("Rain?")]
    first = model.invoke(messages)
    assert (first.text, [(call["name"], call["args"]) for call in first.tool_calls]) == (CONTENT, CALLS)
    results = [function.invoke(call) for function, call in zip([weather, clock], first.tool_calls, strict=True)]
    usage = model.invoke([*messages, first, *results]).usage_metadata
    assert usage["input_token_details"]["cache_read"] >= first.usage_metadata["input_tokens"]
    assert usage["input_tokens"] > first.usage_metadata["total_tokens"]


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain_gets_structured_output(tiny, method):
    assert isinstance(langchain(tiny, seed=4).with_structured_output(Forecast, method=method).invoke("Rain?"), Forecast)


def test_the_template_sees_the_calls_and_results_as_they_were_made(reciter):
    message = ask(reciter, False, tools=TOOLS).message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": result}
        for call, result in zip(message.tool_calls, ["wet", "noon"], strict=True)
    ]
    assert REPLAY in prompt_of(reciter, [QUESTION, message.model_dump(), *results], tools=TOOLS)[1]

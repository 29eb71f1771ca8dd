"""/v1/responses, through the openai package."""

import json
from typing import Literal

import openai
import pydantic
import pytest
from sdks import strict_openai
from tool_models import CALLS, CONTENT, FUNCTIONS, QUESTION, REASONING, TOOLS, chat_round_trip, prompt_of

FLAT_TOOLS = [{"type": "function"} | function for function in FUNCTIONS]


def respond(daemon, stream=False, input="Rain?", **fields):
    responses = strict_openai(daemon).responses
    if not stream:
        return responses.create(model=daemon.model, input=input, **fields)
    *_, last = responses.create(model=daemon.model, input=input, stream=True, **fields)
    assert last.type == f"response.{last.response.status}"
    return last.response


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_trip_gives_the_prompt_that_chat_would(reciter, stream):
    response = respond(reciter, stream, tools=FLAT_TOOLS)
    reasoning, _, *calls = response.output
    assert (reasoning.content[0].text, response.output_text, response.status) == (REASONING, CONTENT, "completed")
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    assert response.usage.output_tokens_details.reasoning_tokens == 3

    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": output}
        for call, output in zip(calls, ["wet", [{"type": "input_text", "text": "noon"}]], strict=True)
    ]
    system = f"Turn {stream}."
    second = respond(reciter, stream, [QUESTION, *response.output, *results], tools=FLAT_TOOLS, instructions=system)
    same = reciter.chat([{"role": "system", "content": system}, *chat_round_trip()], tools=TOOLS).usage
    assert second.usage.input_tokens == same.prompt_tokens == same.prompt_tokens_details.cached_tokens + 1


def test_each_item_is_opened_filled_and_closed_in_turn(reciter):
    with strict_openai(reciter).responses.stream(model=reciter.model, input="Rain?", tools=FLAT_TOOLS) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    for index, item in enumerate(events[-1].response.output):
        added, *inside, done = [event for event in events if getattr(event, "output_index", None) == index]
        assert (added.type, done.type) == ("response.output_item.added", "response.output_item.done")
        assert {added.item.id, done.item.id, *(event.item_id for event in inside)} == {item.id}
        text = item.arguments if item.type == "function_call" else item.content[0].text
        assert "".join(event.delta for event in inside if event.type.endswith(".delta")) == text


def test_an_agents_hosted_tools_are_skipped_and_its_namespaces_kept(tiny):
    space = {"type": "namespace", "name": "sky", "description": "Above.", "tools": [FLAT_TOOLS[0] | {"strict": True}]}
    fields = {"tools": [{"type": "web_search"}, space], "store": False, "include": ["reasoning.encrypted_content"]}
    response = respond(tiny, True, tool_choice="required", parallel_tool_calls=False, **fields)
    (call,) = response.output
    assert (call.namespace, call.name, [tool.type for tool in response.tools]) == ("sky", "weather", ["namespace"])


def test_instructions_and_a_developers_message_are_one_system_message(tiny):
    input = [{"role": "developer", "content": "Be kind."}, QUESTION]
    usage = respond(tiny, input=input, instructions="Be brief.", max_output_tokens=1).usage
    tokens, _ = prompt_of(tiny, [{"role": "system", "content": "Be brief.\n\nBe kind."}, QUESTION])
    assert usage.input_tokens == len(tokens)


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_is_cut_is_incomplete(reciter, stream):
    response = respond(reciter, stream, max_output_tokens=5)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.status for item in response.output] == ["completed", "incomplete"]


def test_a_pydantic_model_is_parsed(tiny):
    class Verdict(pydantic.BaseModel):
        sky: Literal["clear", "grey"]
        wet: bool

    response = strict_openai(tiny).responses.parse(model=tiny.model, input="Rain?", text_format=Verdict)
    assert isinstance(response.output_parsed, Verdict)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id.*whole conversation"),
        ({"store": True}, "store"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
    ],
)
def test_state_and_media_are_refused_by_name(tiny, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        respond(tiny, **fields)

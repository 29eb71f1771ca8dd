"""The daemon's description of itself is true."""

import json
import re

import jsonschema
import pytest
from tool_models import QUESTION, TOOLS, chat_round_trip

PAGE = re.compile(r"/(\*|page.*|.*\.(html|css|js|svg|ico))?")  # its static files are no part of the API


@pytest.fixture(scope="module")
def document(reciter):
    return json.loads(reciter.request("GET", "/openapi.json").text)


def validate(document, value, holder):
    schema = holder["content"]["application/json"]["schema"]
    jsonschema.validate(value, schema | {"components": document["components"]})


def test_it_lists_every_route_with_its_methods(reciter, document):
    message = json.loads(reciter.request("GET", "/nowhere").text)["error"]["message"]
    served = {path for path in message.partition("has ")[2].removesuffix(".").split(", ") if not PAGE.fullmatch(path)}
    assert {re.sub(r"\{\w+\}", "*", path) for path in document["paths"]} == served
    for path, operations in document["paths"].items():
        allowed = reciter.request("PUT", path).headers["Allow"]
        assert set(allowed.lower().split(", ")) == set(operations) - {"parameters"}


def test_every_reference_leads_somewhere(document):
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(document)):
        assert name in document["components"][kind]
    for schema in document["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": chat_round_trip(), "tools": TOOLS, "logprobs": True}),
        ("/v1/completions", {"prompt": ["a", [1, 2]], "echo": True, "logprobs": 1}),
        ("/v1/responses", {"input": [QUESTION], "tools": [{"type": "function", "name": "weather"}]}),
        ("/v1/messages", {"messages": [QUESTION], "tools": [{"name": "weather"}], "thinking": {"type": "adaptive"}}),
        ("/v1/messages/count_tokens", {"messages": [QUESTION]}),
        ("/tokenize", {"prompt": "a"}),
        ("/detokenize", {"tokens": [1]}),
        *((path, None) for path in ("/tokenizer_info", "/v1/models", "/v1/me", "/v1/usage", "/health")),
    ],
)
def test_requests_and_replies_fit_its_schemas(reciter, document, path, body):
    method = "post" if body else "get"
    operation = document["paths"][path][method]
    if body:
        validate(document, body, operation["requestBody"])
    validate(document, json.loads(reciter.request(method.upper(), path, body).text), operation["responses"]["200"])

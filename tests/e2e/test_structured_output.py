"""A model with random weights must write what a schema asks for. `jsonschema` and Pydantic are the judges."""

import datetime
import enum
import ipaddress
import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import openai
import pydantic
import pytest

SCHEMAS = 1000
NAMES = ["a", "b", "ab", "id", "é", 'q"', ""]
LITERALS = [None, True, 0, -1.5, 12, "", "a", 'x"\n', "語", [1], {"k": None}]
FORMATS = ["date", "email", "ipv4", "ipv6", "uuid"]  # those that `jsonschema` checks without further packages
PATTERNS = ["^[a-c]{2,4}$", r"^\d{2}-\w?$", "^(ab|c)+$", "^[^a-z]{1,3}$", "^x", r"^(?!0)\d{1,3}$", '^["é\n]{1,2}$']


class SchemaMaker:
    """Each of its schemas has a value that follows it."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def root(self):
        tree = {"anyOf": [self.scalar(), {"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 2}]}
        return self.any(3) | {"$defs": {"tree": tree, "leaf": self.scalar()}}

    def some(self, **keywords):
        return {name: value for name, value in keywords.items() if self.random.random() < 0.6}

    def any(self, depth):
        if depth == 0 or self.random.random() < 0.25:
            return self.scalar()
        makers = [self.array, self.tuple, self.object, self.object, self.map, self.any_of, self.one_of, self.reference]
        return self.random.choice(makers)(depth - 1)

    def scalar(self):
        return self.random.choice([self.string, self.string, self.number, self.number, self.literal])()

    def literal(self):
        choice = self.random.choice
        types = self.random.sample(["null", "boolean", "integer", "string"], 2)
        return choice([{"const": choice(LITERALS)}, {"enum": self.random.sample(LITERALS, 3)}, {"type": types}])

    def string(self):
        least = self.random.randint(0, 4)
        lengths = self.some(minLength=least, maxLength=least + self.random.randint(0, 4))
        pattern = {"pattern": self.random.choice(PATTERNS)} | self.some(minLength=2, maxLength=4)
        form = {"format": self.random.choice(FORMATS), "maxLength": 40}
        return {"type": "string"} | self.random.choice([lengths, lengths, pattern, form])

    def number(self):
        low = self.random.choice([0, self.random.randint(-1000, 1000), round(self.random.uniform(-50, 50), 2)])
        bounds = {
            self.random.choice(["minimum", "exclusiveMinimum"]): low,
            self.random.choice(["maximum", "exclusiveMaximum"]): low + self.random.choice([6, 100.5, 1e6]),
        }
        schema = {"type": self.random.choice(["integer", "number"])} | self.some(**bounds)
        if len(schema) == 3:  # the judge divides in floating point, which is exact only for small numbers
            schema |= self.some(multipleOf=self.random.choice([0.25, 2, 5]))
        return schema

    def array(self, depth):
        least = self.random.randint(0, 2)
        return {"type": "array", "items": self.any(depth)} | self.some(minItems=least, maxItems=least + 1)

    def tuple(self, depth):
        return {"type": "array", "prefixItems": [self.any(depth), self.scalar()], "items": False, "minItems": 2}

    def object(self, depth):
        names = self.random.sample(NAMES, self.random.randint(0, 3))
        required = [name for name in names if self.random.random() < 0.6]
        others = self.some(additionalProperties=self.random.choice([False, False, True, self.scalar()]))
        properties = {name: self.any(depth) for name in names}
        return {"type": "object", "properties": properties, "required": required} | others

    def map(self, depth):
        names = {"propertyNames": {"maxLength": 2}, "additionalProperties": self.any(depth)}
        patterns = {"patternProperties": {"^k[0-9]$": self.scalar()}, "additionalProperties": False}
        return {"type": "object"} | self.random.choice([names, patterns]) | self.some(minProperties=1, maxProperties=2)

    def any_of(self, depth):
        return {"anyOf": [self.any(depth), self.any(depth)]}

    def one_of(self, depth):
        branches = [self.object(depth), self.object(depth)]
        for kind, branch in enumerate(branches):
            branch["properties"]["kind"] = {"const": kind}
        return {"oneOf": branches}

    def reference(self, _):
        reference = {"$ref": "#/$defs/" + self.random.choice(["tree", "leaf"])}
        return self.random.choice([reference, {"allOf": [reference]}])


@pytest.fixture(scope="module")
def answer(tiny, tiny_tokenizer):
    # Left alone, a random model would rarely close what it has opened.
    bias = {tiny_tokenizer.token_to_id(text): 3 for text in '"]}@'}

    def ask(schema, seed):
        body = {
            "messages": [{"role": "user", "content": "Go"}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}},
            "logit_bias": bias,
            "temperature": 1,
            "seed": seed,
        }
        response = tiny.request("POST", "/v1/chat/completions", body)
        assert response.status == 200, (schema, response.text)
        choice = json.loads(response.text)["choices"][0]
        assert choice["finish_reason"] == "stop", (schema, choice)
        return choice["message"]["content"]

    return ask


def test_a_random_model_follows_a_thousand_random_schemas(answer):
    def check(seed):
        schema = SchemaMaker(seed).root()
        judge = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker(FORMATS))
        judge.validate(json.loads(answer(schema, seed)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(SCHEMAS)))


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    colour: Colour


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    friend: "Dog | None" = None


class Record(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    id: pydantic.UUID4 | uuid.UUID
    at: datetime.datetime
    time: datetime.time
    address: ipaddress.IPv6Address
    share: Annotated[float, pydantic.Field(gt=0, lt=1)]
    pair: tuple[bool, int]
    counts: dict[Colour, int]


def test_pydantic_takes_back_what_its_schema_asked_for(answer):
    for seed in range(20):
        Record.model_validate_json(answer(Record.model_json_schema(), seed))


def test_a_keyword_that_cannot_be_enforced_is_named(tiny):
    schema = {"properties": {"tags": {"type": "array", "uniqueItems": True}}}
    with pytest.raises(openai.BadRequestError, match="`uniqueItems` at #/properties/tags"):
        tiny.chat("Go", response_format={"type": "json_schema", "json_schema": {"name": "it", "schema": schema}})


def test_a_finished_value_is_not_spoiled_by_options_that_hold_off_the_end(tiny):
    response_format = {"type": "json_schema", "json_schema": {"name": "it", "schema": {"const": [1]}}}
    for options in ({"min_tokens": 20}, {"ignore_eos": True}):
        reply = tiny.chat("Go", response_format=response_format, max_tokens=30, n=2, **options)
        assert [choice.message.content.strip() for choice in reply.choices] == ["[1]", "[1]"]

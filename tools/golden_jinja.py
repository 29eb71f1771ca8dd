"""Writes tests/golden/jinja.json: what Jinja2 makes of the templates in jinja_cases.toml."""

import json
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

CASES = Path(__file__).with_name("jinja_cases.toml")
GOLDEN = Path(__file__).parents[1] / "tests/golden/jinja.json"


class Generation(Extension):
    """`{% generation %}` marks the assistant's words for training. In a prompt it is only a scope."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def environment() -> ImmutableSandboxedEnvironment:
    """Jinja2 with the settings that `transformers` uses for chat templates."""
    env = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    env.filters["tojson"] = tojson
    env.globals.update(raise_exception=raise_exception, strftime_now=lambda pattern: datetime.now().strftime(pattern))
    return env


def output_or_none(source: str, variables: dict[str, Any]) -> str | None:
    try:
        return environment().from_string(source).render(variables)
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, SyntaxError):
        return None


def golden_text() -> str:
    """One case a line: its topic, its source, and its output, which is null where Jinja2 fails."""
    spec = tomllib.loads(CASES.read_text(encoding="utf-8"))
    variables = json.loads(spec["variables"])
    cases = [
        json.dumps([topic, source, output_or_none(source, variables)], ensure_ascii=False)
        for topic, sources in spec["cases"].items()
        for source in sources
    ]
    lines = ",\n".join(cases)
    return f'{{"variables": {json.dumps(variables, ensure_ascii=False)},\n"cases": [\n{lines}\n]}}\n'


if __name__ == "__main__":
    GOLDEN.write_text(golden_text(), encoding="utf-8")

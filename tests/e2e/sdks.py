"""The vendors' own clients, set to refuse a reply that does not fit their types."""

import anthropic
import openai
from harness import PATIENCE_S

SETTINGS = {"api_key": "unused", "max_retries": 0, "timeout": PATIENCE_S, "_strict_response_validation": True}


def strict_openai(daemon):
    return openai.OpenAI(base_url=f"{daemon.url}/v1", **SETTINGS)


def strict_anthropic(daemon):
    return anthropic.Anthropic(base_url=daemon.url, **SETTINGS)

#!/usr/bin/env python3
"""Time a long chat's next turn when it is computed, and when it comes from disk after `kill -9`.

    resume.py 'build/pagoda serve model.gguf --port {port}'

The times are those of the whole request for one token. A longer greedy answer must then be the same from both.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shlex
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import serving
from workloads import WORDS

SAVING_S = 5
ANSWER_TOKENS = 32


@dataclass
class Turn:
    seconds: float
    prompt_tokens: int
    cached_tokens: int
    answer: Any  # its tokens and their logprobs


def chat(url: str, messages: list[dict[str, str]], tokens: int) -> Any:
    with urllib.request.urlopen(f"{url}/v1/models") as response:
        model = json.load(response)["data"][0]["id"]
    body = {"model": model, "messages": messages, "max_tokens": tokens, "temperature": 0, "logprobs": True}
    data = json.dumps(body | {"ignore_eos": True}).encode()
    request = urllib.request.Request(f"{url}/v1/chat/completions", data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def take_turn(url: str, messages: list[dict[str, str]]) -> Turn:
    chat(url, [{"role": "system", "content": "Warm up."}, {"role": "user", "content": "Hello"}], 1)
    started = time.perf_counter()
    usage = chat(url, messages, 1)["usage"]
    seconds = time.perf_counter() - started
    answer = chat(url, messages, ANSWER_TOKENS)["choices"][0]["logprobs"]["content"]
    return Turn(seconds, usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"], answer)


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command")
    parser.add_argument("--tokens", type=int, default=4000)
    args = parser.parse_args()

    words = random.Random(0)
    messages = [
        {"role": "assistant" if i % 2 else "user", "content": " ".join(words.choices(WORDS, k=args.tokens // 9 - 7))}
        for i in range(9)
    ]
    with tempfile.TemporaryDirectory(dir=".") as folder:  # not in /tmp, which may be memory
        command = f"{args.command} --kv-disk {shlex.quote(folder)}"
        with serving(command, 1, 0) as (url, _):
            computed = take_turn(url, messages)
            time.sleep(SAVING_S)
        saved_mib = sum(path.stat().st_size for path in Path(folder).iterdir()) / 2**20
        print(f"computed: {computed.prompt_tokens} tokens in {computed.seconds:.3f} s; {saved_mib:.0f} MiB saved")
        for source in ("the system's file cache", "the disk itself"):
            if source == "the disk itself":
                drop_from_page_cache(Path(folder))
            with serving(command, 1, 0) as (url, _):
                resumed = take_turn(url, messages)
            if resumed.answer != computed.answer:
                sys.exit(f"the answer from {source} differs")
            print(
                f"from {source}: {resumed.cached_tokens} tokens cached, {resumed.seconds:.3f} s, "
                f"{computed.seconds / resumed.seconds:.0f} times as fast, with identical tokens and logprobs"
            )


if __name__ == "__main__":
    main()

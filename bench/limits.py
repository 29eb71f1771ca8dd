#!/usr/bin/env python3
"""What large requests cost the daemon: at a usual size, at ten and a hundred times that, and past the limit.

limits.py 'build/pagoda serve tests/golden/models/llama --threads 1 --kv-tokens 128k --port {port}'

Each request gets a fresh daemon. Times are its CPU time, so other work on the machine matters little.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import re
import resource
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from compare import serving
from scrape import cpu_seconds

Fields = dict[str, Any]

COMPLETE = "/v1/completions"
SENTENCE = "The quick brown fox jumps over a lazy dog, twice. "  # 50 bytes
IDLE_CONNECTIONS = 10_000


def messages(count: int) -> Fields:
    return {"messages": [{"role": ["user", "assistant"][i % 2], "content": SENTENCE} for i in range(count)]}


def record(properties: int) -> Fields:
    return {"type": "object", "properties": {f"field_{i}": {"type": "string"} for i in range(properties)}}


def tools(count: int) -> Fields:
    functions = [{"name": f"f{i}", "parameters": record(1)} for i in range(count)]
    return messages(1) | {"tools": [{"type": "function", "function": function} for function in functions]}


def following(schema: Fields) -> Fields:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


def nested(depth: int) -> Fields:
    return {"type": "array", "items": nested(depth - 1)} if depth else {"type": "null"}


def stops(count: int) -> Fields:
    return {"stop": [f"{i:0512}" for i in range(count)]}


# The route, the fields for a size, the usual size, and one past the limit.
CASES: dict[str, tuple[str, Callable[[int], Fields], int, int]] = {
    "bytes of text to tokenise": ("/tokenize", lambda size: {"prompt": SENTENCE * (size // 50)}, 40_000, 17_000_000),
    "bytes of a prompt too long": (COMPLETE, lambda size: {"prompt": SENTENCE * (size // 50)}, 0, 16_000_000),
    "JSON values": (COMPLETE, lambda size: {"unknown": [0] * size}, 10_000, 2_000_001),
    "messages": ("/tokenize", messages, 100, 16_385),
    "tools": ("/tokenize", tools, 10, 1025),
    "stop strings": (COMPLETE, stops, 1, 129),
    "choices": (COMPLETE, lambda size: {"n": size, "max_tokens": 16}, 1, 129),
    "prompts, with all the stop strings": (COMPLETE, lambda size: {"prompt": ["a"] * size} | stops(128), 10, 1025),
    "prompts, with a schema of 1 MB": (
        COMPLETE,
        lambda size: {"prompt": ["a"] * size} | following({"description": SENTENCE * 20_000}),
        10,
        1025,
    ),
    "properties in a schema": (COMPLETE, lambda size: following(record(size)), 20, 4097),
    "values in an enum": (COMPLETE, lambda size: following({"enum": [f"v{i}" for i in range(size)]}), 100, 1_000_000),
    "depth of a schema": (COMPLETE, lambda size: following(nested(size)), 5, 65),
    "echoed tokens, 21 logprobs each": (
        COMPLETE,
        lambda size: {"prompt": ["a" * 100] * (size // 100), "echo": True, "logprobs": 20, "n": 2},
        500,
        100_000,
    ),
}


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def io_thread_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def connect(url: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(url).netloc)


def post(url: str, route: str, fields: Fields) -> int:
    with contextlib.closing(connect(url)) as connection:
        connection.request("POST", route, json.dumps({"prompt": "a", "max_tokens": 1} | fields))
        response = connection.getresponse()
        response.read()
        return response.status


def cost(command: str, route: str, fields: Fields) -> str:
    with serving(command, 1, 1) as (url, pid):
        post(url, COMPLETE, following({}))  # the first schema has the vocabulary indexed
        before = cpu_seconds(pid), io_thread_seconds(pid), peak_mib(pid)
        status = post(url, route, fields)
        post(url, COMPLETE, {})  # by when the first has been cleared away
        total, io, mib = cpu_seconds(pid) - before[0], io_thread_seconds(pid) - before[1], peak_mib(pid) - before[2]
    return f"{status} {total * 1e3:.0f} ms ({io * 1e3:.0f}), {mib:.0f} MiB"


def request_ms(url: str, pid: int) -> float:
    count, before = 1000, cpu_seconds(pid)
    for _ in range(count):
        post(url, COMPLETE, {})
    return (cpu_seconds(pid) - before) / count * 1e3


def beside_idle_connections(command: str) -> str:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serving(command, 1, 1) as (url, pid), contextlib.ExitStack() as sockets:
        alone, before = request_ms(url, pid), peak_mib(pid)
        for _ in range(IDLE_CONNECTIONS):
            sockets.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port or 0)))
        post(url, COMPLETE, {})  # by when all have been accepted
        return (
            f"A request takes {alone:.2f} ms alone, and {request_ms(url, pid):.2f} ms beside {IDLE_CONNECTIONS:,} idle "
            f"connections, which take {peak_mib(pid) - before:.0f} MiB."
        )


def beside_a_stalled_reader(command: str) -> str:
    endless = {"prompt": "a", "n": 128, "logprobs": 20, "ignore_eos": True, "stream": True}
    with serving(command, 1, 1) as (url, pid), contextlib.closing(connect(url)) as stalled:
        alone, before = request_ms(url, pid), peak_mib(pid)
        stalled.request("POST", COMPLETE, json.dumps(endless))
        spent = -1.0
        while cpu_seconds(pid) > spent + 0.01:  # until the daemon has given up on it
            spent = cpu_seconds(pid)
            time.sleep(1)
        return (
            f"A request takes {alone:.2f} ms alone, and {request_ms(url, pid):.2f} ms beside a stalled reader of "
            f"128 endless choices, which takes {peak_mib(pid) - before:.0f} MiB."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command")
    parser.add_argument("--only", default="", help="a word in the rows to run")
    args = parser.parse_args()
    print("status, CPU time (of which on the I/O thread), and growth of peak memory")
    for name, (route, fields, usual, past) in CASES.items():
        if args.only not in name:
            continue
        sizes = [size for size in (usual, 10 * usual, 100 * usual) if 0 < size < past] + [past]
        cells = [f"{size:,}: {cost(args.command, route, fields(size))}" for size in sizes]
        print(" | ".join([name, *cells]), flush=True)
    if args.only in "idle connections":
        print(beside_idle_connections(args.command))
    if args.only in "stalled reader":
        print(beside_a_stalled_reader(args.command))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time servers side by side on the reference workloads, and print a table.

    compare.py --server 'pagoda=build/pagoda serve model.gguf --port {port}' \\
               --server 'other=other-server -m model.gguf --port {port} --slots {users} --context {tokens}'

Each server is started afresh for each workload, on loopback. {users} and {tokens} are the slots and the total context
that the workload needs. Give a name several times, with different settings, and its best figures count.
With `--models`, each of those files takes the place of {model} in turn.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import re
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from ceiling import Machine, ModelCost, ceilings
from chart import draw
from workloads import WORKLOADS, Run

Figures = dict[str, float]

# Users, and the tokens of context that each needs.
NEEDS = {
    "solo": (1, 1024),
    "crowd": (16, 512),
    "shared": (16, 1792),
    "chat": (8, 1280),
    "long": (1, 6656),
    "neighbour": (2, 3328),
}
RATES = ("prefill_tok_s", "decode_tok_s", "output_tok_s")
COSTS = ("longest_pause_s", "document_first_token_s", "peak_mib", "start_s")
START_LIMIT_S = 600


def is_ready(url: str) -> bool:
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@contextlib.contextmanager
def serving(command: str, users: int, context: int) -> Iterator[tuple[str, int]]:
    """The URL and process id of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = shlex.split(command.format(port=port, users=users, tokens=users * context))
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_LIMIT_S
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"this server did not start: {shlex.join(words)}")
                time.sleep(0.01)
            yield url, server.pid
        finally:
            server.kill()


def measure(command: str, workload: str, args: argparse.Namespace) -> Figures:
    started = time.perf_counter()
    with serving(command, *NEEDS[workload]) as (url, pid):
        Run(url, None, "warm-up", 1, args.chat).complete(" hello", 1)
        start_s = time.perf_counter() - started
        figures = WORKLOADS[workload](Run(url, None, f"{args.seed}/{workload}", args.scale, args.chat))
        peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return figures | {"peak_mib": int(peak_kib) / 1024, "start_s": start_s}


def best(runs: list[Figures]) -> Figures:
    keys = [key for key in RATES + COSTS if key in runs[0]]
    return {key: (max if key in RATES else min)(run[key] for run in runs) for key in keys}


def print_table(results: dict[str, dict[str, Figures]], limits: dict[str, Figures]) -> None:
    first, *others = names = list(next(iter(results.values())))
    print(f"| Workload | Figure | {' | '.join(names)} | {first}'s lead | Ceiling |")
    print("|---" * (len(names) + 4) + "|")
    for workload, servers in results.items():
        for key, ours in servers[first].items():
            leads = [ours / servers[name][key] if key in RATES else servers[name][key] / ours for name in others]
            limit = limits.get(workload, {}).get(key)
            cells = [workload, key, *(f"{servers[name][key]:.4g}" for name in names)]
            cells += [f"{min(leads):.2f}x" if leads else "", f"{limit:.0f} ({ours / limit:.0%})" if limit else ""]
            print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every prompt length")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each server, taking turns; the best counts")
    parser.add_argument("--chat", action="store_true", help="go through /v1/chat/completions")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--models", type=Path, nargs="+", default=[Path()], metavar="FILE")
    models.add_argument("--ceilings", type=Path, metavar="GGUF", help="measure the machine's limits for this model")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the rates")
    args = parser.parse_args()

    results, lengths, readings = {}, {}, []
    for model, workload in itertools.product(args.models, args.only.split(",")):
        row = f"{model.stem} {workload}".strip()
        if args.ceilings:
            readings.append(Machine.measure())
        runs: dict[str, list[Figures]] = {}
        for name, command in (server.split("=", 1) for server in args.server * args.repeat):
            figures = measure(command.replace("{model}", shlex.quote(str(model))), workload, args)
            runs.setdefault(name, []).append(figures)
            if "prompt_tokens" in figures:
                lengths[workload] = figures["prompt_tokens"]
            print(row, name, {key: round(value, 2) for key, value in figures.items()}, file=sys.stderr)
        results[row] = {name: best(figures) for name, figures in runs.items()}
    limits = ceilings(Machine.best(readings), ModelCost.read(args.ceilings), args.scale, lengths) if readings else {}
    print_table(results, limits)
    if args.chart:
        draw(results, limits, args.chart)


if __name__ == "__main__":
    main()

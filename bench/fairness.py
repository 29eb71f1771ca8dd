#!/usr/bin/env python3
"""Time one user's short questions while another floods the server, and print a table.

    fairness.py --pagoda 'build/pagoda serve model.gguf --port {port}' \\
                --server 'other=other-server -m model.gguf --port {port} --slots {users} --context {tokens}'

pagoda runs the load twice: with a key for each of the two users, and with one key for both, so that there
are no shares. Other servers run it once. Each starts afresh, on loopback. The questions go out by the clock, whether or
not the earlier ones have been answered, so every server gets the same load.
"""

from __future__ import annotations

import argparse
import itertools
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from compare import serving
from workloads import Run, throughput

Figures = dict[str, float]

FLOOD_REQUESTS = 64
QUESTION_TOKENS, ANSWER_TOKENS = 32, 4
IDLE_QUESTIONS = 5


def under_flood(flooder: Run, asker: Run, args: argparse.Namespace) -> Figures:
    asker.complete(" hello", 1)
    idle = [asker.complete(asker.words(QUESTION_TOKENS), ANSWER_TOKENS) for _ in range(IDLE_QUESTIONS)]
    documents = [flooder.words(args.prompt_tokens, 0.05) for _ in range(FLOOD_REQUESTS)]
    with ThreadPoolExecutor(args.questions + 1) as pool:
        flooding = pool.submit(flooder.together, documents, args.output_tokens)
        asking = []
        for _ in range(args.questions):
            time.sleep(args.interval)
            asking.append(pool.submit(asker.complete, asker.words(QUESTION_TOKENS), ANSWER_TOKENS))
    flood, answers = flooding.result(), [question.result() for question in asking]
    if answers[-1].sent > max(reply.arrivals[-1] for reply in flood):
        sys.exit("the flood ended before the last question; lengthen it, or shorten --interval")
    # A running request gets one token a step. Only the steps that the questions could meet count.
    gaps = [b - a for reply in flood for a, b in itertools.pairwise(reply.arrivals) if a < answers[-1].sent]
    idle_s = statistics.median(reply.first_token_s for reply in idle)
    step_s = statistics.median(gaps) if gaps else float("nan")
    return {
        "idle_first_token_s": idle_s,
        "step_s": step_s,
        "twice_idle_plus_step_s": 2 * idle_s + step_s,
        "median_first_token_s": statistics.median(reply.first_token_s for reply in answers),
        "worst_first_token_s": max(reply.first_token_s for reply in answers),
        "output_tok_s": throughput(flood + answers)["output_tok_s"],
    }


def measure(command: str, keys: list[str | None], args: argparse.Namespace) -> Figures:
    context = round(args.prompt_tokens * 1.05) + args.output_tokens + 16
    with serving(command, FLOOD_REQUESTS + 1, context) as (url, _):
        flooder, asker = (Run(url, None, f"{args.seed}/{i}", 1, key=key) for i, key in enumerate(keys))
        return under_flood(flooder, asker, args)


def add_user(command: str, folder: str, name: str) -> str:
    words = [shlex.split(command)[0], "user", "add", name, "--data-dir", folder]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def contenders(args: argparse.Namespace, folder: str) -> Iterator[tuple[str, str, list[str | None]]]:
    """Each one's name, command, and the keys of the flooder and the asker."""
    if args.pagoda:
        flooder, asker = (add_user(args.pagoda, folder, name) for name in ("flooder", "asker"))
        command = f"{args.pagoda} --data-dir {shlex.quote(folder)}"
        yield "pagoda", command, [flooder, asker]
        yield "pagoda, one key", command, [flooder, flooder]
    for name, command in (server.split("=", 1) for server in args.server):
        yield name, command, [None, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pagoda", metavar="COMMAND")
    parser.add_argument("--server", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--prompt-tokens", type=int, default=512, help="of each request of the flood")
    parser.add_argument("--output-tokens", type=int, default=48, help="of each request of the flood")
    parser.add_argument("--questions", type=int, default=10)
    parser.add_argument("--interval", type=float, default=1.0, help="seconds between questions")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each server, taking turns; the median counts")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    if not args.pagoda and not args.server:
        parser.error("give --pagoda or --server")

    runs: dict[str, list[Figures]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, command, keys in list(contenders(args, folder)) * args.repeat:
            runs.setdefault(name, []).append(figures := measure(command, keys, args))
            print(name, {key: round(value, 3) for key, value in figures.items()}, file=sys.stderr)

    print(f"| Figure | {' | '.join(runs)} |")
    print("|---" * (len(runs) + 1) + "|")
    for key in figures:
        medians = (statistics.median(run[key] for run in server) for server in runs.values())
        print(f"| {key} | {' | '.join(f'{median:.4g}' for median in medians)} |")


if __name__ == "__main__":
    main()

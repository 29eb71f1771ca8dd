#!/usr/bin/env python3
"""Compare what `pagoda plan` predicts with a daemon's peak resident memory, once its users have filled the pool.

memory.py model.gguf other.gguf --users 8 --context 1024
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
from pathlib import Path

from compare import serving
from workloads import Run

ANSWER_TOKENS = 48


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--program", default="build/pagoda")
    parser.add_argument("--users", type=int, default=8)
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--types", default="f16,bf16,q8_0,q5_0,q4_0")
    args = parser.parse_args()
    print("| Model | Cache | Planned MiB | Of which overhead | Peak MiB | Error |\n" + "|---" * 6 + "|")
    for model in args.models:
        for kind in args.types.split(","):
            flags = [str(model), "-c", str(args.context), "-ctk", kind, "-ctv", kind]
            plan = json.loads(
                subprocess.check_output([args.program, "plan", *flags, f"--users={args.users}", "--json"])
            )
            command = shlex.join([args.program, "serve", *flags, f"--kv-size={plan['kv_bytes']}"]) + " --port {port}"
            with serving(command, args.users, args.context) as (url, pid):
                run = Run(url, None, "memory", 1)
                run.together([run.words(args.context - ANSWER_TOKENS - 2) for _ in range(args.users)], ANSWER_TOKENS)
                peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
            mebibytes = " | ".join(
                f"{size / 2**20:.0f}" for size in [plan["total_bytes"], plan["overhead_bytes"], peak]
            )
            print(f"| {model.stem} | {kind} | {mebibytes} | {plan['total_bytes'] / peak - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()

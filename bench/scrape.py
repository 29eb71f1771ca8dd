#!/usr/bin/env python3
"""Time /metrics, and what scraping it every 50 ms takes from 16 users.

scrape.py 'build/pagoda serve model.gguf --port {port}'
"""

from __future__ import annotations

import argparse
import socket
import statistics
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

from compare import serving
from workloads import Run, throughput

INTERVAL_S = 0.05


class Scraper:
    """As light a client as can be, since it shares the cores with the server."""

    def __init__(self, url: str) -> None:
        self.connection = socket.create_connection(("127.0.0.1", urlsplit(url).port or 0))
        self.seconds: list[float] = []

    def scrape(self) -> None:
        started = time.perf_counter()
        self.connection.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        head, body = self.connection.recv(1 << 20).split(b"\r\n\r\n", 1)
        left = int(head.lower().split(b"content-length:")[1].split()[0]) - len(body)
        while left > 0:
            left -= len(self.connection.recv(1 << 20))
        self.seconds.append(time.perf_counter() - started)

    def keep_scraping(self, stop: threading.Event) -> None:
        while not stop.wait(INTERVAL_S):
            self.scrape()


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    with serving(args.command, 16, 512) as (url, pid):
        scraper = Scraper(url)
        rates: dict[bool, list[float]] = {False: [], True: []}
        for turn in range(2 * args.rounds):
            scrapes, stop = turn % 4 in (1, 2), threading.Event()  # in turns, so that drift cancels
            if scrapes:
                threading.Thread(target=scraper.keep_scraping, args=[stop]).start()
            run = Run(url, None, str(turn), 1)
            rates[scrapes].append(throughput(run.together([run.words(50) for _ in range(16)], 96))["output_tok_s"])
            stop.set()
        time.sleep(2 * INTERVAL_S)
        loaded = statistics.quantiles(scraper.seconds, n=100)
        before = cpu_seconds(pid)
        for _ in range(1000):
            scraper.scrape()
        cost_s = (cpu_seconds(pid) - before) / 1000
    print(f"a scrape under load: median {loaded[49] * 1e3:.2f} ms, 99th percentile {loaded[98] * 1e3:.2f} ms")
    print(f"a scrape takes {cost_s * 1e3:.3f} ms of CPU time, so {cost_s / INTERVAL_S:.2%} of one core")
    for scrapes, values in rates.items():
        median, spread = statistics.median(values), statistics.stdev(values)
        print(f"{'with' if scrapes else 'without'}: median {median:.1f} tokens/s, standard deviation {spread:.1f}")


if __name__ == "__main__":
    main()

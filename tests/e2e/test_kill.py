"""`kill -9` under load leaves the database whole. KILLS=50 gives the long form, and -s shows what the kills lost."""

import contextlib
import http.client
import itertools
import json
import os
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for
from people import FIELDS, add_user, ask, generate, pagoda, serve

KILLS = int(os.environ.get("KILLS", "4"))
CLIENTS = 3


def until_killed(work):
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            work()


def saved_tokens(folder):
    return sum(row["generated_tokens"] for row in json.loads(pagoda(folder, "usage", "--json"))["data"])


class Load:
    """Clients that generate, and an admin who adds users. It notes what the daemon has acknowledged."""

    def __init__(self, daemon, names):
        self.daemon, self.names = daemon, names
        self.answers, self.keys = [], []

    def generate(self):
        assert generate(self.daemon) == (200, None)
        self.answers.append(time.monotonic())

    def add_user(self):
        self.keys.append(ask(self.daemon, "POST", "/admin/users", {"name": f"user {next(self.names)}"})["key"])
        time.sleep(0.02)

    def kill_after(self, seconds):
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            clients = [pool.submit(until_killed, work) for work in [self.generate] * CLIENTS + [self.add_user]]
            wait_for(lambda: (self.answers and self.keys) or any(client.done() for client in clients))
            time.sleep(seconds)
            self.killed = time.monotonic()
            self.daemon.kill()
        for client in clients:
            client.result()


def test_kill_9_under_load_leaves_the_database_whole(tmp_path):
    folder = tmp_path / "data"
    key = add_user(folder, "root", "--role", "admin")
    moments, names = random.Random(1), itertools.count()
    keys, saved, longest_loss_s = [], 0, 0
    for kill in range(KILLS):
        with serve(folder, key=key) as daemon:  # each start but the first recovers from a kill
            for newest in keys[-2:]:
                ask(daemon.using(newest), "GET", "/v1/me")
            load = Load(daemon, names)
            load.kill_after(moments.uniform(0, 0.8))
        keys += load.keys
        remains = shutil.copytree(folder, tmp_path / f"after {kill}")  # looking at the real one would tidy it up
        before, saved = saved, saved_tokens(remains)
        answers_saved = (saved - before) // FIELDS["max_tokens"]
        assert 0 <= answers_saved <= len(load.answers) + CLIENTS
        longest_loss_s = max([longest_loss_s] + [load.killed - sent for sent in sorted(load.answers)[answers_saved:]])
        with contextlib.closing(sqlite3.connect(remains / "users.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            users, changes = database.execute("SELECT count(*), (SELECT revision FROM roster) FROM users").fetchone()
            assert len(keys) < users == changes
    assert saved > 0
    print(f"{KILLS} kills: {len(keys)} users and {saved} tokens kept; the longest loss was {longest_loss_s:.2f} s")

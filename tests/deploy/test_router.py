"""Two daemons behind the real router."""

import contextlib
import copy
import os
import random
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import openai
import pytest
from harness import MODELS, ROOT, Daemon, run, together, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ready_workers(port):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readiness") as response:
        return b'"healthy_workers":2' in response.read()


@pytest.fixture
def fleet(tmp_path):
    """The two daemons as their admin sees them, and the router as a user does."""
    roles = {"router": "user", "member": "user", "host": "admin"}
    keys = {
        n: run("user", "add", n, "--role", r, "--data-dir", tmp_path / "0").stdout.strip() for n, r in roles.items()
    }
    (tmp_path / "keys").write_text("".join(f"{name} {key}\n" for name, key in keys.items()))
    shutil.copytree(tmp_path / "0", tmp_path / "1")
    with contextlib.ExitStack() as stack:
        daemons = [
            stack.enter_context(Daemon(MODELS / "llama", "--data-dir", tmp_path / i, "--threads", 1, key=keys["host"]))
            for i in "01"
        ]
        port = free_port()
        flags = ["--port", str(port), "--prometheus-port", str(free_port()), "--log-level", "error", "--worker-urls"]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = [ROOT / "deploy/router.sh", tmp_path / "keys", *flags, *(daemon.url for daemon in daemons)]
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | {"PATH": path}))
        stack.callback(process.kill)
        wait_for(lambda: process.poll() is not None or ready_workers(port))
        router = copy.copy(daemons[0].using(keys["member"]))
        router.client = router.client.with_options(base_url=f"http://127.0.0.1:{port}/v1")
        yield daemons, router


def cached_tokens_of_chats(server):
    def chat(seed):
        words = random.Random(seed)
        messages, cached = [{"role": "system", "content": "Answer briefly and kindly. " * 3}], 0
        for _ in range(5):
            messages.append({"role": "user", "content": " ".join(str(words.random()) for _ in range(10))})
            cached += server.chat(messages, max_tokens=8).usage.prompt_tokens_details.cached_tokens
            messages.append({"role": "assistant", "content": "Noted."})
        return cached

    return sum(together(chat, range(16)))


def test_chats_keep_their_cache_hits_and_their_user(fleet):
    daemons, router = fleet
    routed = cached_tokens_of_chats(router)
    served = [daemon.metrics().get("user_requests_total:member", 0) for daemon in daemons]
    assert sum(served) == 80 and min(served) > 0
    with Daemon(MODELS / "llama", "--threads", 1) as alone:
        assert routed >= 0.9 * cached_tokens_of_chats(alone)
    with pytest.raises(openai.AuthenticationError):
        router.using("sk-wrong").chat("hi")


def test_killing_a_daemon_fails_only_its_own_streams(fleet):
    daemons, router = fleet
    streams = [router.complete(f"{i}{i}{i} " * 9, stream=True, max_tokens=100_000, ignore_eos=True) for i in range(8)]
    for stream in streams:
        next(stream)
    lost, kept = (wait_for(lambda d=daemon: d.metrics()["num_requests_running"]) for daemon in daemons)
    daemons[0].kill()
    assert all(router.complete(f"{i}{i}{i} " * 9, max_tokens=1).usage.completion_tokens == 1 for i in range(8))
    assert (lost + kept, daemons[1].metrics()["num_requests_running"]) == (8, kept)
    for stream in streams:
        stream.close()

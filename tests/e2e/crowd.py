"""Many light clients on one thread, some of which hang up or stop reading."""

import asyncio
import collections
import random
import re
import socket
import struct

from harness import PATIENCE_S
from mixed_requests import any_request, essence


class Client:
    """Keeps its connection from one request to the next, for as long as it behaves."""

    def __init__(self, port, key):
        self.port, self.key = port, key
        self.writer = None

    async def send(self, request, share=1.0):
        if not self.writer:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port, limit=1 << 24)
        head = f"POST {request.path} HTTP/1.1\r\nX-Api-Key: {self.key}\r\nContent-Length: {len(request.body)}\r\n\r\n"
        whole = head.encode() + request.body
        self.writer.write(whole[: int(len(whole) * share)])

    async def read_head(self):
        return await self.reader.readuntil(b"\r\n\r\n")

    async def read_body(self, head):
        length = re.search(rb"Content-Length: (\d+)", head)
        return await (self.reader.readexactly(int(length[1])) if length else self.reader.readuntil(b"\r\n0\r\n\r\n"))

    async def stall(self, seconds):
        self.writer.transport.pause_reading()
        await asyncio.sleep(seconds)
        self.writer.transport.resume_reading()

    def hang_up(self, reset=False):
        if self.writer and not self.writer.is_closing():
            linger = struct.pack("ii", reset, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.writer.transport.abort()
        self.writer = None


class Crowd:
    """`answers` has the essence of each request's reply when it ran alone. `outcomes` counts how the requests ended."""

    def __init__(self, answers, models, keys, seed):
        self.answers, self.requests = answers, list(answers)
        self.models, self.keys = models, keys
        self.random = random.Random(seed)
        self.outcomes = collections.Counter()

    async def visit(self, port, clients, requests):
        turns = iter(range(requests))
        await asyncio.gather(
            *(self.take_turns(Client(port, self.keys[i % len(self.keys)]), turns) for i in range(clients))
        )

    async def take_turns(self, client, turns):
        try:
            for _ in turns:
                act = self.ask if self.random.random() < 0.85 else self.walk_away
                outcome = await asyncio.wait_for(act(client), PATIENCE_S)
                self.outcomes[outcome] += 1
        finally:
            client.hang_up()

    async def ask(self, client):
        request = self.random.choice(self.requests)
        await client.send(request)
        if self.random.random() < 0.03:
            await client.stall(self.random.uniform(0, 0.5))
        head = await client.read_head()
        body = await client.read_body(head)
        if head.startswith((b"HTTP/1.1 429", b"HTTP/1.1 503")):
            assert b"Retry-After: " in head
            await asyncio.sleep(0.1)
            return "was told to wait"
        assert head.startswith(b"HTTP/1.1 200"), body
        assert essence(body) == self.answers[request], request
        return "got the right answer"

    async def walk_away(self, client):
        """With a new request each time, so that the caches never settle."""
        moment = self.random.choice(["while sending", "at once", "while waiting", "after the head", "after a token"])
        await client.send(
            any_request(self.random, self.models), self.random.random() if moment == "while sending" else 1
        )
        if moment == "while waiting":
            await client.stall(self.random.expovariate(10))
        if moment.startswith("after"):
            assert (await client.read_head())[9:12] in (b"200", b"429", b"503")
        if moment == "after a token":
            await client.reader.read(1)
        client.hang_up(reset=self.random.random() < 0.5)
        return f"left {moment}"

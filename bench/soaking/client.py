"""A client that rides out kills by repeating its request on any node."""

import random
import time
from collections import deque
from collections.abc import Sequence

from compat.resp import Connection, Reply, encode

PATIENCE_SECONDS = 30
Request = Sequence[str | bytes | int]


def encode_all(*requests: Request) -> bytes:
    return b"".join(encode([str(it) if isinstance(it, int) else it for it in r]) for r in requests)


class Client:
    def __init__(self, ports: list[int], latencies: deque[float]) -> None:
        self.ports, self.latencies = ports, latencies
        self.connection: Connection | None = None
        # Of the latest call: when its last try was sent, and whether an earlier one may have run.
        self.sent, self.was_repeated = 0.0, False

    def dial(self) -> Connection:
        return Connection(random.choice(self.ports))

    def close(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def call(self, *request: str | bytes | int) -> Reply:
        return self.pipeline(request)[0]

    def pipeline(self, *requests: Request) -> list[Reply]:
        deadline, self.was_repeated = time.monotonic() + PATIENCE_SECONDS, False
        while time.monotonic() < deadline:
            try:
                replies = self.try_once(requests)
            except ConnectionError:
                self.close()
                self.was_repeated = True
                time.sleep(0.05)
                continue
            if "WAIT" not in requests[0]:
                self.latencies.append(time.monotonic() - self.sent)
            return replies
        raise RuntimeError(f"no node answered for {PATIENCE_SECONDS} s")

    def try_once(self, requests: Sequence[Request]) -> list[Reply]:
        self.connection = self.connection or self.dial()
        self.sent = time.monotonic()
        self.connection.socket.sendall(encode_all(*requests))
        replies = [self.connection.read() for _ in requests]
        for request, reply in zip(requests, replies, strict=True):
            if reply.kind == "-":
                is_outage = reply.text.startswith(b"CLUSTERDOWN")
                raise (ConnectionError if is_outage else RuntimeError)(f"{request[0]!r}: {reply}")
        return replies

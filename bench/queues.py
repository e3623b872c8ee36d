"""What a grant, and a waiter's leaving, cost the server behind a long queue and a short one.

Both sides have as many waiters in all, on one lock or on many. The kernel serves ten busy sockets
faster than ten thousand, and that difference is not the queue's.
"""

import random
import resource
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import cycle, islice
from typing import NamedTuple

from bench.trial import PINNED, Row, Table, Trial
from compat import servers
from compat.resp import Connection, Reply, encode

MILLIS = "600000"
LONG, SHORT = 10_000, 10


class Client(NamedTuple):
    connection: Connection
    token: str


class Queue:
    """A held lock and its waiters. Each operation leaves the queue as long as it was."""

    def __init__(self, port: int, key: str, length: int) -> None:
        self.port, self.key, self.tokens, self.random = port, key, 0, random.Random(key)
        self.holder = Client(Connection(port), "first")
        expect(self.holder.connection.call("LOCK.ACQUIRE", key, "first", MILLIS), "*")
        self.waiters = deque(self.join(Connection(port)) for _ in range(length))

    def close(self) -> None:
        for client in (*self.waiters, self.holder):
            client.connection.close()

    def join(self, connection: Connection) -> Client:
        self.tokens += 1
        token = f"{self.tokens:032}"
        # The two go in one segment, so the answer to the first shows that the second has run.
        acquire = encode(["LOCK.ACQUIRE", self.key, token, MILLIS, "WAIT", MILLIS])
        connection.socket.sendall(encode(["PING"]) + acquire)
        expect(connection.read(), "+", b"PONG")
        return Client(connection, token)

    def take_any(self) -> Client:
        at = self.random.randrange(len(self.waiters))
        waiter = self.waiters[at]
        del self.waiters[at]
        return waiter

    def grant(self) -> None:
        previous, self.holder = self.holder, self.waiters.popleft()
        expect(previous.connection.call("LOCK.RELEASE", self.key, previous.token), ":", b"1")
        expect(self.holder.connection.read(), "*")
        self.waiters.append(self.join(previous.connection))

    def withdraw(self) -> None:
        waiter = self.take_any()
        expect(self.holder.connection.call("LOCK.RELEASE", self.key, waiter.token), ":")
        if not (reply := waiter.connection.read()).kind.endswith("nil"):
            raise RuntimeError(f"a withdrawn waiter got {reply}")
        self.waiters.append(self.join(waiter.connection))

    def disconnect(self) -> None:
        self.take_any().connection.close()
        self.waiters.append(self.join(Connection(self.port)))


def expect(reply: Reply, kind: str, text: bytes | None = None) -> None:
    if reply.kind != kind or text not in (None, reply.text):
        raise RuntimeError(f"the server replied {reply} where {Reply(kind, text or b'')} was due")


def allow_open_files(count: int) -> None:
    """Raises the soft limit of this process, and so of the servers that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise SystemExit(f"the queue rows need {count} open files, and the hard limit is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


OPERATIONS: dict[str, Callable[[Queue], None]] = {
    "a grant": Queue.grant,
    "a waiter withdraws": Queue.withdraw,
    "a waiter disconnects": Queue.disconnect,
}


def measure(length: str, seconds: float) -> list[float]:
    allow_open_files(LONG + LONG // SHORT + 1000)
    count, costs = max(1, int(seconds * 1500)), []
    with servers.running("leasehold", durable=False, prefix=PINNED) as server, ExitStack() as stack:
        queues = [
            stack.enter_context(closing(Queue(server.port, f"lock:{number:04}", int(length))))
            for number in range(LONG // int(length))
        ]
        for operation in OPERATIONS.values():
            before = server.processor_seconds()
            for queue in islice(cycle(queues), count):
                operation(queue)
            # The kernel brings a thread's time up to date when it sleeps.
            time.sleep(0.01)
            costs.append((server.processor_seconds() - before) / count * 1e9)
        # The grants must still come in order after all that leaving.
        for _ in range(SHORT):
            queues[0].grant()
    return costs


ROWS = [Row(f"queue, {name} (processor ns)", 0.8, lower_is_better=True) for name in OPERATIONS]
TABLE = Table(
    {str(length): f"{length:,} waiters" for length in (LONG, SHORT)},
    "To the short queue",
    [Trial(ROWS, measure)],
)

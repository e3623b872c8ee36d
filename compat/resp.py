"""A RESP client that keeps every reply's wire type, so that two servers can be compared."""

import socket
from collections.abc import Sequence
from typing import NamedTuple


class Reply(NamedTuple):
    kind: str
    text: bytes = b""
    items: tuple[Reply, ...] = ()

    def __repr__(self) -> str:
        shown = list(self.items) if self.items else self.text[:300]
        return f"{self.kind}{shown!r}"


def encode(args: Sequence[str | bytes]) -> bytes:
    words = [arg.encode() if isinstance(arg, str) else arg for arg in args]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Connection:
    def __init__(self, port: int, protocol: int = 2) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")
        if protocol == 3:
            self.call("HELLO", "3")

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def call(self, *args: str | bytes) -> Reply:
        self.socket.sendall(encode(args))
        return self.read()

    def call_among_pushes(self, *args: str | bytes) -> tuple[Reply, list[Reply]]:
        """Returns the reply, and the pushes that came before it."""
        pushes = [self.call(*args)]
        while pushes[-1].kind == ">":
            pushes.append(self.read())
        return pushes.pop(), pushes

    def read(self) -> Reply:
        line = self.reader.readline()
        if not line:
            raise ConnectionError("the server closed the connection")
        kind, text = chr(line[0]), line[1:-2]
        if text == b"-1" and kind in "$*":
            return Reply(kind + "nil")
        if kind in "$=":
            return Reply(kind, self.reader.read(int(text) + 2)[:-2])
        if kind in "*~>%":
            count = int(text) * (2 if kind == "%" else 1)
            return Reply(kind, items=tuple(self.read() for _ in range(count)))
        return Reply(kind, text)

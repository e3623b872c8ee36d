"""Sends the cases in compat/cases to Leasehold and to a live peer, and compares the replies.

A blank line separates cases. The first line of a case is its title, and each other line is a
shell-quoted command. `sleep 0.05` pauses, and `2> ` sends on a second connection. `send COMMAND`
does not wait for the reply, and `recv` reads one more reply or push.
"""

import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from compat import servers, tools
from compat.resp import Connection, Reply, encode


def comparable(reply: Reply) -> Reply:
    """Drops what may differ: the wording after an error's code, if it names a place in a script."""
    if reply.kind == "-" and b"user_script:" in reply.text:
        return Reply("-", reply.text.split()[0])
    return reply._replace(items=tuple(comparable(item) for item in reply.items))


def play(lines: list[str], ports: list[int], protocol: int) -> str | None:
    with ExitStack() as stack:
        first, second = (
            [stack.enter_context(closing(Connection(port, protocol))) for port in ports]
            for _ in range(2)
        )
        for connection in first:
            connection.call("FLUSHALL")
        for line in lines:
            words = shlex.split(line.removeprefix("2> "))
            if words[0] == "sleep":
                time.sleep(float(words[1]))
                continue
            connections = second if line.startswith("2> ") else first
            if words[0] == "send":
                for connection in connections:
                    connection.socket.sendall(encode(words[1:]))
                time.sleep(0.03)
                continue
            ours, theirs = (c.read() if words == ["recv"] else c.call(*words) for c in connections)
            if comparable(ours) != comparable(theirs):
                return f"  {line}\n  leasehold: {ours}\n  peer:      {theirs}"
    return None


def check() -> Iterator[tuple[str, str | None]]:
    for path in sorted((tools.ROOT / "compat/cases").glob("*.txt")):
        peer = "valkey" if "valkey" in path.name else "redis"
        cases = [case.splitlines() for case in path.read_text().strip().split("\n\n")]
        with (
            servers.running("leasehold", durable=True) as ours,
            servers.running(peer, durable=False) as theirs,
        ):
            for title, *lines in cases:
                for protocol in (2, 3):
                    problem = play(lines, [ours.port, theirs.port], protocol)
                    yield f"{title} ({peer}, RESP{protocol})", problem

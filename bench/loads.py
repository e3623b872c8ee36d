"""The three ways in which the rows load a server: `leasehold bench`, redis-benchmark and replay."""

import json
import re
import subprocess
from collections.abc import Iterable
from contextlib import closing

from compat import servers, tools
from compat.resp import Connection
from compat.servers import Server

SERVERS = {"leasehold": "Leasehold", "redis": "Redis 8.8", "valkey": "Valkey 9.1"}
SHAPES = {"piped": ["-P", "32"], "unpiped": [], "1 connection": ["-c", "1"]}


def load_command(server: Server, *options: str) -> list[str]:
    program = str(servers.program("leasehold"))
    return [program, "bench", "--json", "--port", str(server.port), *options]


def load(server: Server, *options: str) -> float:
    """Runs `leasehold bench`, and returns the commands per second."""
    return float(
        json.loads(subprocess.check_output(load_command(server, *options)))["commands_per_second"]
    )


def processor_rate(
    server: Server, options: list[str], command: str, count: int, values: int = 100_000
) -> float:
    """Runs a command in which N is a random number below `values`. Redis's own load generator is
    slower than the servers, so the rate is per second of the server's processor time."""
    run = [str(tools.redis() / "redis-benchmark"), *options, "-r", str(values), "-n", str(count)]
    words = re.sub(r"\bN\b", "__rand_int__", command).split()
    before = server.processor_seconds()
    subprocess.run([*run, *words], check=True, capture_output=True)
    return count / (server.processor_seconds() - before)


def replay(server: Server, batches: Iterable[bytes], due: bytes, protocol: int = 2) -> float:
    """Sends each batch when the last has had the `due` replies. Returns the batches per second of
    the server's processor time."""
    with closing(Connection(server.port, protocol)) as connection:
        before, count = server.processor_seconds(), 0
        for batch in batches:
            connection.socket.sendall(batch)
            if (replies := connection.reader.read(len(due))) != due:
                raise RuntimeError(f"{server.name} answered {replies[:200]!r}, not {due[:200]!r}")
            count += 1
        return count / (server.processor_seconds() - before)

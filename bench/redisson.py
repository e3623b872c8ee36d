"""Records what Redisson sends to take and release a lock, and replays it."""

import ast
import functools
import hashlib
import re
import subprocess
from contextlib import closing

from bench.loads import replay
from bench.trial import PINNED, Row, Trial
from compat import servers, tools
from compat.resp import Connection, encode

KEY = b"lock:recorded00000000000"
# To the lock script, the unlock script, and the DEL of the marker that the unlock leaves.
REPLIES = b"$-1\r\n:1\r\n:1\r\n"
CYCLES_IN_FLIGHT = 32


@functools.cache
def driver() -> list[str]:
    return tools.java(tools.ROOT / "bench/java", tools.TOOLS / "bench/java")


@functools.cache
def recording() -> list[list[bytes]]:
    """The commands of one lock and unlock, as Redis's MONITOR shows them."""
    with (
        servers.running("redis", durable=False) as server,
        closing(Connection(server.port)) as monitor,
        closing(Connection(server.port)) as marker,
    ):
        monitor.call("MONITOR")
        subprocess.run([*driver(), str(server.port), KEY.decode(), "once"], check=True, timeout=120)
        marker.call("ECHO", "finished")
        commands = []
        while not (line := monitor.read().text).endswith(b'"finished"'):
            origin, _, quoted = line.partition(b"] ")
            if KEY in quoted and not origin.endswith(b" lua"):
                words = re.findall(r'"(?:[^"\\]|\\.)*"', quoted.decode())
                commands.append([ast.literal_eval(f"b{word}") for word in words])
    if (names := [command[0] for command in commands]) != [b"EVAL", b"EVAL", b"DEL"]:
        raise RuntimeError(f"Redisson sent {names}, not two scripts and a DEL")
    return commands


def measure(name: str, seconds: float) -> float:
    lock, unlock, delete = recording()
    with servers.running(name, durable=False, prefix=PINNED) as server:
        cycle = b""
        with closing(Connection(server.port)) as connection:
            for _, script, *arguments in (lock, unlock):
                connection.call("SCRIPT", "LOAD", script)
                cycle += encode(["EVALSHA", hashlib.sha1(script).hexdigest(), *arguments])
        cycle += encode(delete)

        def batch(number: int) -> bytes:
            keys = (b"lock:%011d%08d" % (number, at) for at in range(CYCLES_IN_FLIGHT))
            return b"".join(cycle.replace(KEY, key) for key in keys)

        batches = map(batch, range(max(1, int(seconds * 10_000) // CYCLES_IN_FLIGHT)))
        return CYCLES_IN_FLIGHT * replay(server, batches, REPLIES * CYCLES_IN_FLIGHT)


TRIAL = Trial.of(Row("Redisson's lock and unlock (cycles per processor second)", 2), measure)

"""The longest that a PING waits while ten million keys are added, snapshotted, or lapse."""

import gc
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from bench.inputs import BATCH, OK, TOKEN, new_key
from bench.loads import SHAPES, load_command, replay
from bench.trial import PINNED, Row, Table, Trial
from compat import servers
from compat.resp import Connection, encode
from compat.servers import Server

KEYS = 10_000_000
KEYS_PER_BATCH = 10_000
PING_SECONDS = 0.001
PINGS_PER_CHECK = 50


def longest_ping_micros(server: Server, is_over: Callable[[Connection], bool]) -> float:
    """The time that `is_over` takes counts too, as a stall could fall in it."""
    longest = 0.0
    gc.disable()
    with closing(Connection(server.port)) as probe:
        while True:
            for _ in range(PINGS_PER_CHECK):
                started = time.perf_counter()
                if (reply := probe.call("PING")).text != b"PONG":
                    raise RuntimeError(f"{server.name} answered a PING with {reply}")
                longest = max(longest, time.perf_counter() - started)
                time.sleep(PING_SECONDS)
            started = time.perf_counter()
            is_last = is_over(probe)
            longest = max(longest, time.perf_counter() - started)
            if is_last:
                gc.enable()
                return longest * 1e6


@contextmanager
def loading(server: Server, *options: str) -> Iterator[subprocess.Popen[bytes]]:
    # The load shares the probe's core, and must give way to it at once.
    command = ["chrt", "--idle", "0", *load_command(server, *options)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            status = process.poll()
            process.terminate()
    if status:
        raise RuntimeError(f"the load on {server.name} failed")


def snapshots_finished(server: Server, probe: Connection) -> tuple[int, bool]:
    """How many snapshots have been finished, and whether one is being written."""
    lines = probe.call("INFO", "persistence").text.decode().split()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    if server.name == "leasehold":
        return int(info["snapshots"]), info["snapshot_in_progress"] == "1"
    is_running = info["aof_rewrite_in_progress"] == "1"
    return int(info["aof_rewrites"]) - is_running, is_running


def while_snapshotted(server: Server) -> float:
    """Both servers begin one by themselves once the log has grown, so locks come and go."""
    with closing(Connection(server.port)) as connection:
        wanted = sum(snapshots_finished(server, connection)) + 1
    with loading(server, "cycle", "--duration", "10m", *SHAPES["piped"]) as load:

        def is_over(probe: Connection) -> bool:
            return snapshots_finished(server, probe)[0] >= wanted or load.poll() is not None

        return longest_ping_micros(server, is_over)


def while_lapsing(server: Server, seconds_to_add: float) -> float:
    deadline = time.time() + 1.5 * seconds_to_add + 2
    expiry = ["PXAT", str(int(deadline * 1000))]
    batch = b"".join(encode(["SET", new_key(n), TOKEN, *expiry]) for n in range(KEYS_PER_BATCH))
    numbers = range(KEYS // KEYS_PER_BATCH)
    batches = (batch.replace(BATCH.encode(), b"%010d" % number) for number in numbers)
    replay(server, batches, OK * KEYS_PER_BATCH)
    if (left := deadline - time.time()) < 0:
        raise RuntimeError(f"keys lapsed on {server.name} before the last was added")
    time.sleep(max(0, left - 0.1))

    def is_over(probe: Connection) -> bool:
        return b"expired_keys:%d\r" % KEYS in probe.call("INFO", "stats").text

    return longest_ping_micros(server, is_over)


def while_empty(server: Server) -> float:
    """A PING still waits behind a sync, so this shows the pauses of the disk and of the host."""
    with loading(server, "cycle", "--duration", "15s", *SHAPES["1 connection"]) as load:
        return longest_ping_micros(server, lambda _: load.poll() is not None)


def measure(name: str, _: float) -> list[float]:
    with servers.running(name, durable=True, prefix=PINNED) as server:
        started = time.monotonic()
        with loading(server, "acquire", "-n", str(KEYS), *SHAPES["piped"]) as load:
            added = longest_ping_micros(server, lambda _: load.poll() is not None)
        seconds_to_add = time.monotonic() - started
        snapshotted = while_snapshotted(server)
    with servers.running(name, durable=True, prefix=PINNED) as server:
        lapsing = while_lapsing(server, seconds_to_add)
    with servers.running(name, durable=True, prefix=PINNED) as server:
        return [added, snapshotted, lapsing, while_empty(server)]


ROWS = [
    Row(f"stall, while 10M keys {what} (µs)", 10_000, lower_is_better=True, is_ceiling=True)
    for what in ("are added", "are snapshotted", "lapse together")
] + [Row("stall, for reference, with no keys held and one client (µs)", None, lower_is_better=True)]
TABLE = Table({"leasehold": "Leasehold", "redis": "Redis 8.8"}, "To Redis", [Trial(ROWS, measure)])

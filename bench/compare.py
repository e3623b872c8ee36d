"""Runs each workload on Leasehold, Redis and Valkey in turn, and prints medians and ratios.

Every run gets a fresh server, pinned with all its threads to one core; the load has another.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from compat import servers, tools
from compat.resp import Connection
from compat.servers import Server

NAMES = ("leasehold", "redis", "valkey")
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PINNED = ("taskset", "-c", str(SERVER_CORE))


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[[str, float], float]
    # A ratio to the better peer or, for `is_ceiling`, a figure not to exceed.
    target: float
    lower_is_better: bool = False
    is_ceiling: bool = False


def load(server: Server, *options: str) -> float:
    command = [str(servers.program("leasehold")), "bench", "--json", "--port", str(server.port)]
    output = subprocess.run([*command, *options], check=True, stdout=subprocess.PIPE).stdout
    return float(json.loads(output)["commands_per_second"])


def throughput(mode: str, workload: str, shape: str, target: float) -> Row:
    options = {"piped": ["-P", "32"], "unpiped": [], "1 connection": ["-c", "1"]}[shape]

    def measure(name: str, seconds: float) -> float:
        with servers.running(name, durable=mode == "durable", prefix=PINNED) as server:
            return load(server, workload, "--duration", f"{seconds * 1000:.0f}ms", *options)

    return Row(f"{mode}, {workload}, {shape} (commands/s)", measure, target)


def bytes_per_lock(name: str, _: float) -> float:
    with servers.running(name, durable=False, prefix=PINNED) as server:
        # Taking and releasing locks first puts the fixed-size buffers in the baseline.
        load(server, "cycle", "-P", "32", "-n", "200000")
        baseline, held, samples = server.resident_bytes(), 0, []
        for total in (700_000, 1_000_000, 1_400_000):
            load(server, "acquire", "-P", "32", "-n", str(total - held))
            held = total
            # Redis finishes rehashing in the background.
            time.sleep(1)
            samples.append((server.resident_bytes() - baseline) / held)
        return statistics.mean(samples)


def restart_millis(name: str, _: float) -> float:
    with servers.scratch() as directory:
        with servers.running(name, durable=True, prefix=PINNED, directory=directory) as server:
            load(server, "acquire", "-P", "32", "-n", "1000000")
            time.sleep(2)
        started = time.monotonic()
        with servers.running(name, durable=True, prefix=PINNED, directory=directory) as server:
            elapsed = time.monotonic() - started
            with closing(Connection(server.port)) as connection:
                if connection.call("DBSIZE").text != b"1000000":
                    raise RuntimeError(f"{name} lost locks over a restart")
        return elapsed * 1000


def family(command: str, *, prepare: str = "") -> Row:
    """A command from another family, where N is a random number. Redis's own load generator is
    slower than the servers, so the rate is per second of the server's processor time."""

    def measure(name: str, seconds: float) -> float:
        count = int(seconds * 250_000)
        with servers.running(name, durable=False, prefix=PINNED) as server:
            run = [str(tools.redis() / "redis-benchmark"), "-p", str(server.port)]
            run += ["-P", "32", "-r", "100000", "-n", str(count)]
            for line in filter(None, (prepare, command)):
                words = re.sub(r"\bN\b", "__rand_int__", line).split()
                before = server.processor_seconds()
                subprocess.run([*run, *words], check=True, capture_output=True)
            return count / (server.processor_seconds() - before)

    return Row(f"family, `{command}` (commands per processor second)", measure, 1)


ROWS = (
    throughput("memory", "acquire", "piped", 2),
    throughput("memory", "cycle", "piped", 2),
    throughput("memory", "script", "piped", 2),
    throughput("memory", "cycle", "unpiped", 1.1),
    throughput("memory", "script", "unpiped", 1.1),
    throughput("durable", "cycle", "piped", 2.5),
    throughput("durable", "script", "piped", 2),
    throughput("durable", "cycle", "unpiped", 1.5),
    throughput("durable", "cycle", "1 connection", 1.3),
    Row("resident bytes per held lock", bytes_per_lock, 95, lower_is_better=True, is_ceiling=True),
    Row("restart with 1M locks (ms)", restart_millis, 2, lower_is_better=True),
    family("INCR key:N"),
    family("HINCRBY key:N owner 1"),
    family("HSET key N value"),
    family("LPUSH key N"),
    family("LMOVE key key LEFT RIGHT", prepare="LPUSH key N"),
    family("LRANGE key 0 19", prepare="LPUSH key N"),
    family("SADD key N"),
    family("ZADD key N N"),
    family("ZRANGE key N +inf BYSCORE LIMIT 0 5 WITHSCORES", prepare="ZADD key N N"),
    family("PUBLISH channel N"),
)


def run_row(row: Row, rounds: int, seconds: float) -> bool:
    """Prints the row, and tells whether it met its target."""
    samples: dict[str, list[float]] = {name: [] for name in NAMES}
    for turn in range(rounds):
        for name in NAMES[turn % 3 :] + NAMES[: turn % 3]:
            samples[name].append(row.measure(name, seconds))
    ours, *peers = (statistics.median(samples[name]) for name in NAMES)
    ratio = min(peers) / ours if row.lower_is_better else ours / max(peers)
    met = ours <= row.target if row.is_ceiling else ratio >= row.target
    target = f"{row.target:g} or less" if row.is_ceiling else f"{row.target:g}x"
    figures = [f"{figure:,.0f}" for figure in (ours, *peers)]
    cells = [row.title, *figures, f"{ratio:.2f}x", target if met else f"{target}, MISSED"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose title has one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="the length of each run")
    options = parser.parse_args()
    rows = [row for row in ROWS if any(word in row.title for word in options.words or [""])]
    if not rows:
        parser.error("no row's title has any of those words")
    for name in NAMES:
        servers.program(name)
    os.sched_setaffinity(0, {LOAD_CORE})
    print("| Workload | Leasehold | Redis 8.8 | Valkey 9.1 | To the better peer | Target |")
    print("|---|--:|--:|--:|--:|--:|")
    met = [run_row(row, options.rounds, options.seconds) for row in rows]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""The Rust client beside rslock, and the cost of `leasehold run`. Every server is durable."""

import functools
import statistics
import subprocess
import time

from bench.trial import PINNED, Row, Table, Trial
from compat import servers, tools

WRAPPER_RUNS = 100


@functools.cache
def driver() -> str:
    return tools.cargo_executable("bench", "load")


def load(name: str, workload: str, seconds: float) -> list[float]:
    program = driver()
    with servers.running(name, durable=True, prefix=PINNED) as server:
        command = [program, workload, f"redis://127.0.0.1:{server.port}", str(seconds)]
        return [float(figure) for figure in subprocess.check_output(command).split()]


def cycles(side: str, seconds: float) -> list[float]:
    return load("redis", "rslock", seconds) if side == "rslock" else load(side, "library", seconds)


def wrapper_micros(name: str, _: float) -> float:
    with servers.running(name, durable=True, prefix=PINNED) as server:
        url, times = f"redis://127.0.0.1:{server.port}", []
        command = [str(servers.program("leasehold")), "run", "--url", url, "key", "--", "true"]
        for _ in range(WRAPPER_RUNS):
            started = time.perf_counter()
            subprocess.run(command, check=True)
            times.append(time.perf_counter() - started)
        return statistics.median(times) * 1e6


def beside_rslock(name: str, heading: str, target: float) -> Table:
    row = Row(f"library on {heading}, lock and release, 64 tasks (cycles/s)", target)
    sides = {name: f"On {heading}", "rslock": "rslock on Redis"}
    return Table(sides, "To rslock", [Trial([row], cycles)])


def ceiling(title: str, most: float) -> Row:
    return Row(title, most, lower_is_better=True, is_ceiling=True)


GUARDS = (
    ceiling("library, 100,000 guards, number lost", 0),
    ceiling("library, 100,000 guards, most of a lease used up (%)", 50),
)
TABLES = (
    beside_rslock("leasehold", "Leasehold", 2),
    beside_rslock("redis", "Redis", 1),
    Table(
        {"leasehold": "On Leasehold", "redis": "On Redis"},
        "To Redis",
        [
            Trial(GUARDS, lambda name, seconds: load(name, "guards", seconds)),
            Trial.of(ceiling("wrapper, `leasehold run KEY -- true` (µs)", 10_000), wrapper_micros),
        ],
    ),
)

"""How soon a contended lock reaches its next holder, and how evenly the turns are shared."""

import functools
import math
import subprocess
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from bench import redisson
from bench.trial import PINNED, Row, Table, Trial
from compat import servers, tools

CONTENDERS = 16
HOLD_MILLIS = 5
# Turns this early are left out, since some contenders are still starting.
SETTLE_MILLIS = 700


class Turn(NamedTuple):
    acquired: int
    releasing: int
    contender: int


@functools.cache
def driver(side: str) -> list[str]:
    if side == "redisson":
        return redisson.driver()
    return [str(tools.python() / "python"), "-m", "bench.contenders"]


def contend(side: str, millis: int) -> list[Turn]:
    program, mode = driver(side), "contend" if side == "redisson" else side
    name = "leasehold" if side == "native" else "redis"
    with servers.running(name, durable=True, prefix=PINNED) as server:
        command = [*program, *map(str, (server.port, "key", mode, CONTENDERS, HOLD_MILLIS, millis))]
        output = subprocess.check_output(command, cwd=tools.ROOT, timeout=millis / 1000 + 120)
    return sorted(Turn(*map(int, line.split())) for line in output.splitlines())


def measure(side: str, seconds: float) -> tuple[float, float]:
    # The contenders stop one by one, so the run goes on for a while after the turns that count.
    turns = contend(side, round(seconds * 1000) + 2 * SETTLE_MILLIS)
    if any(later.acquired < earlier.releasing for earlier, later in pairwise(turns)):
        raise RuntimeError(f"{side} let two contenders hold the lock at once")
    start = turns[0].acquired + SETTLE_MILLIS * 1_000_000
    turns = [turn for turn in turns if start <= turn.acquired < start + seconds * 1e9]
    gaps = sorted(later.acquired - earlier.releasing for earlier, later in pairwise(turns))
    if not gaps:
        raise RuntimeError(f"{side} made no hand-over in {seconds:g} s")
    taken = Counter(turn.contender for turn in turns)
    counts = [taken[contender] for contender in range(CONTENDERS)]
    return gaps[math.ceil(len(gaps) * 0.99) - 1] / 1000, max(counts) - min(counts)


ROWS = (
    Row("hand-over, p99 (µs)", 1000, lower_is_better=True, is_ceiling=True),
    Row("hand-over, most turns less fewest", 1, lower_is_better=True, is_ceiling=True),
)
TABLE = Table(
    {"native": "Leasehold", "redis-py": "redis-py's Lock", "redisson": "Redisson's fair lock"},
    "To the better peer",
    [Trial(ROWS, measure)],
)

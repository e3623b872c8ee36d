"""Samples what the servers use, shows it by period, and finds what has grown."""

import itertools
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.soaking.site import Site
from compat.servers import Server

MIB = 1 << 20
# Buffers, caches and the history fill up in this long after a start or an election.
WARM_UP_SECONDS = 60
SHORTEST_STRETCH_SECONDS = 60
# Each may end a tenth higher than it began, or else this much.
SLACK = {"memory": 4, "disk": 16, "descriptors": 4, "threads": 1}


class Usage(NamedTuple):
    process: int
    # The next two are in MiB.
    memory: float
    disk: float
    descriptors: int
    threads: int
    snapshot_written: int


class Sample(NamedTuple):
    second: float
    leader: int
    nodes: dict[int, Usage]
    # Of the requests since the sample before.
    latencies: list[float]


def usage(site: Site, node: int) -> Usage:
    process, disk, snapshot_written = site.running[node], 0, 0
    for file in site.data(node).glob("*"):
        # The server renames and removes files meanwhile.
        with suppress(FileNotFoundError):
            disk += file.stat().st_size
            if file.name == "snapshot":
                snapshot_written = file.stat().st_mtime_ns
    memory = Server("leasehold", site.ports[node], process).resident_bytes()
    descriptors, threads = (
        len(list(Path(f"/proc/{process.pid}/{it}").iterdir())) for it in ("fd", "task")
    )
    return Usage(process.pid, memory / MIB, disk / MIB, descriptors, threads, snapshot_written)


def sample(site: Site, second: float, latencies: deque[float]) -> Sample:
    leader, taken = site.leader(), [latencies.popleft() for _ in range(len(latencies))]
    return Sample(second, leader, {node: usage(site, node) for node in site.running}, taken)


def millis(samples: Sequence[Sample], percentile: int) -> float:
    latencies = sorted(latency for it in samples for latency in it.latencies)
    return latencies[len(latencies) * percentile // 100] * 1000 if latencies else 0


HEADING = """\
| To minute | Calls/s | p50 ms | p99 ms | Memory, MiB | Disk, MiB | Descriptors | Threads | Snapshots | Upsets |
|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|"""


def row(period: Sequence[Sample], upsets: Sequence[str]) -> str:
    """Gives each node's peak."""
    nodes = sorted({node for it in period for node in it.nodes})
    series = [[it.nodes[node] for it in period if node in it.nodes] for node in nodes]
    peaks = [
        " ".join(f"{max(getattr(it, name) for it in usages):.0f}" for usages in series)
        for name in SLACK
    ]
    snapshots = " ".join(str(len({it.snapshot_written for it in one}) - 1) for one in series)
    rate = sum(len(it.latencies) for it in period[1:]) / (period[-1].second - period[0].second)
    cells = [f"{period[-1].second / 60:.1f}", f"{rate:.0f}"]
    cells += [f"{millis(period, 50):.1f}", f"{millis(period, 99):.1f}"]
    return f"| {' | '.join([*cells, *peaks, snapshots, ', '.join(upsets)])} |"


class Trend(NamedTuple):
    subject: str
    before: float
    after: float
    allowed: float

    def is_flat(self) -> bool:
        return self.after <= self.allowed

    def __str__(self) -> str:
        return f"{self.subject}: {self.before:.1f} to {self.after:.1f}"


def ends(samples: Sequence[Sample]) -> tuple[Sequence[Sample], Sequence[Sample]]:
    return samples[: len(samples) // 3], samples[-(len(samples) // 3) :]


def calm_stretches(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """A leak shows only within one life, and a leader uses more than a follower."""

    def cast(it: Sample) -> object:
        return it.leader, {node: usage.process for node, usage in it.nodes.items()}

    for _, group in itertools.groupby(samples, cast):
        first, *rest = group
        warm = [it for it in rest if it.second > first.second + WARM_UP_SECONDS]
        if warm and warm[-1].second - warm[0].second >= SHORTEST_STRETCH_SECONDS:
            yield warm


def trend(
    samples: Sequence[Sample], node: int, name: str, summary: Callable[[list[float]], float]
) -> Trend:
    before, after = (
        summary([getattr(it.nodes[node], name) for it in end if node in it.nodes])
        for end in ends(samples)
    )
    minutes = f"minutes {samples[0].second / 60:.0f} to {samples[-1].second / 60:.0f}"
    allowed = before + max(before / 10, SLACK[name])
    return Trend(f"node {node + 1}, {name}, {minutes}", before, after, allowed)


def trends(samples: Sequence[Sample]) -> Iterator[Trend]:
    """Compares last thirds with first thirds. A run with no calm stretch yields nothing."""
    stretches = list(calm_stretches(samples))
    for stretch in stretches:
        for node in sorted(stretch[0].nodes):
            for name in ("memory", "descriptors", "threads"):
                yield trend(stretch, node, name, statistics.median)
    if stretches:
        # Files outlive a process, and rise and fall with each snapshot.
        calm = [it for stretch in stretches for it in stretch]
        yield from (trend(calm, node, "disk", max) for node in sorted(calm[0].nodes))
        before, after = (millis(end, 50) for end in ends(calm))
        yield Trend("median latency in ms", before, after, before * 2)

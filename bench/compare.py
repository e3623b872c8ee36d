"""Runs each workload on Leasehold and on what it is compared with, and prints medians and ratios.

Every run gets a fresh server, pinned with all its threads to one core; the load has another.
In the cluster rows, the nodes and the load share both.
The exit status is 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench import cluster, families, handover, inputs, library, operating, queues, redisson, stalls
from bench.loads import SERVERS, SHAPES, load, processor_rate
from bench.trial import LOAD_CORE, PINNED, Row, Table, Trial
from compat import servers
from compat.libraries import certificates
from compat.resp import Connection
from compat.servers import Server


def rate(name: str, mode: str, workload: str, shape: str, seconds: float) -> float:
    with servers.running(name, durable=mode == "durable", prefix=PINNED) as server:
        return load(server, workload, "--duration", f"{seconds * 1000:.0f}ms", *SHAPES[shape])


def throughput(mode: str, workload: str, shape: str, target: float) -> Trial:
    row = Row(f"{mode}, {workload}, {shape} (commands/s)", target)
    return Trial.of(row, lambda name, seconds: rate(name, mode, workload, shape, seconds))


def native(mode: str, shape: str) -> Trial:
    row = Row(f"{mode}, native, {shape} (commands/s)", 0.8)
    return Trial.of(row, lambda side, seconds: rate("leasehold", mode, side, shape, seconds))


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


@contextmanager
def running_with_tls(name: str) -> Iterator[tuple[Server, list[str]]]:
    """Yields a server, and the options that take redis-benchmark to its TLS port."""
    with servers.scratch() as directory:
        files, port = certificates.issue(Path(directory)), str(servers.free_port())
        if name == "leasehold":
            options = ["--tls-cert", files.certificate, "--tls-key", files.key]
        else:
            options = ["--tls-cert-file", files.certificate, "--tls-key-file", files.key]
            options += ["--tls-auth-clients", "no"]
        options += ["--tls-port", port]
        with servers.running(name, durable=False, prefix=PINNED, options=options) as server:
            yield server, ["-p", port, "--tls", "--cacert", files.ca]


def tls(shape: str, commands_per_second: int) -> Trial:
    def measure(name: str, seconds: float) -> float:
        command, count = "SET lock:N:N token NX PX 600000", int(seconds * commands_per_second)
        with running_with_tls(name) as (server, options):
            return processor_rate(server, [*options, *SHAPES[shape]], command, count)

    return Trial.of(Row(f"TLS, `SET NX PX`, {shape} (commands per processor second)", 1), measure)


BESIDE_PEERS = (
    throughput("memory", "acquire", "piped", 2),
    throughput("memory", "cycle", "piped", 2),
    throughput("memory", "script", "piped", 2),
    throughput("memory", "cycle", "unpiped", 1.1),
    throughput("memory", "script", "unpiped", 1.1),
    throughput("durable", "cycle", "piped", 2.5),
    throughput("durable", "script", "piped", 2),
    throughput("durable", "cycle", "unpiped", 1.5),
    throughput("durable", "cycle", "1 connection", 1.3),
    Trial.of(
        Row("resident bytes per held lock", 95, lower_is_better=True, is_ceiling=True),
        bytes_per_lock,
    ),
    Trial.of(Row("restart with 1M locks (ms)", 2, lower_is_better=True), restart_millis),
    redisson.TRIAL,
    tls("piped", 150_000),
    tls("unpiped", 15_000),
)
TABLES = (
    Table(SERVERS, "To the better peer", BESIDE_PEERS),
    Table(
        {"native": "`LOCK.ACQUIRE`", "cycle": "`SET NX`"},
        "To `SET NX`",
        [native("memory", "piped"), native("memory", "unpiped"), native("durable", "piped")],
    ),
    stalls.TABLE,
    inputs.TABLE,
    families.TABLE,
    handover.TABLE,
    queues.TABLE,
    *library.TABLES,
    operating.TABLE,
    *cluster.TABLES,
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose title has one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="the length of each run")
    options = parser.parse_args()
    tables = [table.matching(options.words or [""]) for table in TABLES]
    tables = [table for table in tables if table.trials]
    if not tables:
        parser.error("no row's title has any of those words")
    for name in SERVERS:
        servers.program(name)
    os.sched_setaffinity(0, {LOAD_CORE})
    met = [table.run(options.rounds, options.seconds) for table in tables]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Three Leasehold nodes beside three of etcd. The nodes and the load all share the two cores."""

import functools
import http.client
import json
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench.trial import LOAD_CORE, SERVER_CORE, Row, Table, Trial
from compat import servers, tools
from compat.nodes import NODES, Leasehold, Nodes, View

BOTH_CORES = ("taskset", "-c", f"{SERVER_CORE},{LOAD_CORE}")
CONNECTIONS = 50
PIPED, UNPIPED = 1000 // CONNECTIONS, 1
# Whether the load goes through a follower, and the commands in flight on each connection.
DIRECT_RUNS = ((False, PIPED), (False, UNPIPED), (True, PIPED))
# It takes more commands in flight to keep a slow link full. etcd refuses more than 5,000.
DELAYED_RUNS = ((False, PIPED), (False, UNPIPED), (False, 4 * PIPED))
DELAY_MILLIS = 2


@functools.cache
def etcd() -> Path:
    """Unpacks Debian's package, since installing it would also start a server."""
    prefix = tools.TOOLS / "etcd"
    if not prefix.exists():
        with servers.scratch() as directory:
            subprocess.run(["apt-get", "-qq", "download", "etcd-server"], check=True, cwd=directory)
            subprocess.run(["dpkg", "-x", *Path(directory).glob("*.deb"), prefix], check=True)
    return prefix / "usr/bin/etcd"


@functools.cache
def driver() -> list[str]:
    program = tools.TOOLS / "bench/go"
    build = [tools.go(), "build", "-buildvcs=false", "-o", str(program), "."]
    subprocess.run(build, check=True, cwd=tools.ROOT / "bench/go")
    return [*BOTH_CORES, str(program)]


class Etcd(Nodes):
    def command(self, node: int) -> list[str]:
        routes = [f"http://127.0.0.1:{port}" for port in self.routes]
        settings = {
            "name": node,
            "data-dir": self.directory / str(node),
            "listen-client-urls": f"http://{self.address(node)}",
            "advertise-client-urls": f"http://{self.address(node)}",
            "listen-peer-urls": f"http://127.0.0.1:{self.peer_ports[node]}",
            "initial-advertise-peer-urls": routes[node],
            "initial-cluster": ",".join(f"{it}={routes[it]}" for it in NODES),
        }
        return [str(etcd()), *(f"--{name}={value}" for name, value in settings.items())]

    def status(self, node: int) -> tuple[str, str | None, int]:
        """The node's id, its leader's, and its term."""
        with closing(http.client.HTTPConnection(self.address(node), timeout=60)) as connection:
            connection.request("POST", "/v3/maintenance/status", "{}")
            status = json.load(connection.getresponse())
        return status["header"]["member_id"], status.get("leader"), int(status["raftTerm"])

    def view(self, node: int) -> View:
        _, leader, term = self.status(node)
        return View(next((it for it in self.running if self.status(it)[0] == leader), None), term)


def expect(process: subprocess.Popen[str], word: str) -> None:
    if not process.stdout or process.stdout.readline() != f"{word}\n":
        raise RuntimeError(f"{process.args!r} did not print {word}")


@contextmanager
def running_driver(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    command, pipe = [*driver(), *arguments], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            expect(process, "ready")
            yield process
        finally:
            process.kill()


@contextmanager
def formed(side: str, *, delayed: bool = False) -> Iterator[tuple[Nodes, int]]:
    """Yields new nodes, and their leader."""
    with ExitStack() as stack:
        nodes = (Etcd if side == "etcd" else Leasehold)(stack, BOTH_CORES)
        if delayed:
            nodes.routes = nodes.reserve_ports()
            links = (
                f"127.0.0.1:{nodes.routes[it]}=127.0.0.1:{nodes.peer_ports[it]}" for it in NODES
            )
            stack.enter_context(running_driver("delay", str(DELAY_MILLIS), *links))
        yield nodes, nodes.start_missing()


def load(side: str, port: int, in_flight: int, seconds: float) -> float:
    """Takes and releases locks, and returns the commands per second."""
    millis = round(seconds * 1000)
    if side == "etcd":
        arguments = map(str, (f"127.0.0.1:{port}", CONNECTIONS, in_flight, millis))
        return float(subprocess.check_output([*driver(), "load", *arguments]))
    command = [*BOTH_CORES, str(servers.program("leasehold")), "bench", "cycle", "--json"]
    command += map(str, ("-p", port, "-c", CONNECTIONS, "-P", in_flight, "-d", f"{millis}ms"))
    return float(json.loads(subprocess.check_output(command))["commands_per_second"])


def throughput(delayed: bool, side: str, seconds: float) -> list[float]:
    """The rate of each run, and then the elections meanwhile."""
    with formed(side, delayed=delayed) as (nodes, leader):
        first_term, rates = nodes.view(leader).term, []
        for is_relayed, in_flight in DELAYED_RUNS if delayed else DIRECT_RUNS:
            term, port = nodes.view(leader).term, nodes.ports[(leader + is_relayed) % len(NODES)]
            try:
                rates.append(load(side, port, in_flight, seconds))
            except subprocess.CalledProcessError:
                # An election ends the load with an error, and must be counted all the same.
                if nodes.view(nodes.leader()).term == term:
                    raise
                rates.append(0)
            leader = nodes.leader()
        return [*rates, nodes.view(leader).term - first_term]


def failover_millis(side: str, _: float) -> float:
    with formed(side) as (nodes, leader):
        survivors = [nodes.address(node) for node in NODES if node != leader]
        with running_driver("probe", side, *survivors) as probe:
            # The kill must not always fall at the same point between two heartbeats.
            time.sleep(random.uniform(0.3, 0.5))
            if nodes.leader() != leader:
                raise RuntimeError(f"{side} held an election while it was idle")
            killed = time.monotonic()
            nodes.kill(leader)
            print(file=probe.stdin, flush=True)
            expect(probe, "granted")
            return (time.monotonic() - killed) * 1000


def beside_redis(side: str, seconds: float) -> float:
    if side == "redis":
        with servers.running(side, durable=True, prefix=BOTH_CORES) as server:
            return load(side, server.port, PIPED, seconds)
    with formed(side) as (nodes, leader):
        return load(side, nodes.ports[leader], PIPED, seconds)


def elections(title: str) -> Row:
    title = f"{title}, elections under load, in all rounds"
    return Row(title, 0, lower_is_better=True, is_ceiling=True, summary=sum)


DIRECT = (
    Row("cluster, 1,000 in flight (commands/s)", 50),
    Row("cluster, 50 connections, unpiped (commands/s)", 5),
    Row("cluster, 1,000 in flight, through a follower (commands/s)", None),
    elections("cluster"),
)
DELAYED = (
    Row(f"cluster, {DELAY_MILLIS} ms links, 1,000 in flight (commands/s)", None),
    Row(f"cluster, {DELAY_MILLIS} ms links, 50 connections, unpiped (commands/s)", None),
    Row(f"cluster, {DELAY_MILLIS} ms links, 4,000 in flight (commands/s)", None),
    elections(f"cluster, {DELAY_MILLIS} ms links"),
)
FAILOVER = Row(
    "cluster, from the leader's death to a grant (ms)", 500, lower_is_better=True, is_ceiling=True
)
TABLES = (
    Table(
        {"leasehold": "Leasehold", "etcd": "etcd"},
        "To etcd",
        [
            Trial(DIRECT, functools.partial(throughput, False)),
            Trial(DELAYED, functools.partial(throughput, True)),
            Trial.of(FAILOVER, failover_millis),
        ],
    ),
    Table(
        {"leasehold": "Three Leasehold nodes", "redis": "One Redis node"},
        "To Redis",
        [Trial.of(Row("cluster beside Redis, 1,000 in flight (commands/s)", None), beside_redis)],
    ),
)

"""Three Raft nodes on loopback, each of which can be killed and started again."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from compat import servers
from compat.resp import Connection
from compat.topologies import wait_until

NODES = range(3)


class View(NamedTuple):
    leader: int | None
    term: int


class Nodes(ABC):
    """`stack` stops them. `prefix` is a command to run each under, such as taskset."""

    def __init__(self, stack: ExitStack, prefix: Sequence[str] = ()) -> None:
        self.stack, self.prefix = stack, prefix
        self.directory = Path(stack.enter_context(servers.scratch()))
        self.ports, self.peer_ports = self.reserve_ports(), self.reserve_ports()
        # Where each node's peers dial it, which may be a relay.
        self.routes = self.peer_ports
        self.running: dict[int, subprocess.Popen[bytes]] = {}
        stack.callback(self.kill_all)

    @abstractmethod
    def command(self, node: int) -> list[str]: ...

    @abstractmethod
    def view(self, node: int) -> View: ...

    def reserve_ports(self) -> list[int]:
        return [servers.free_port() for _ in NODES]

    def address(self, node: int) -> str:
        return f"127.0.0.1:{self.ports[node]}"

    def start_missing(self) -> int:
        """Returns the leader."""
        for node in set(NODES) - set(self.running):
            with (self.directory / f"{node}.log").open("a") as log:
                command = [*self.prefix, *self.command(node)]
                self.running[node] = subprocess.Popen(command, stdout=log, stderr=log)
        return self.leader()

    def kill(self, node: int) -> None:
        with self.running.pop(node) as process:
            process.kill()

    def kill_all(self) -> None:
        for node in list(self.running):
            self.kill(node)

    def leader(self) -> int:
        """Waits until the running nodes agree on one of their number."""
        named: list[int | None] = []

        def is_agreed() -> bool:
            for node, process in self.running.items():
                if process.poll() is not None:
                    raise RuntimeError((self.directory / f"{node}.log").read_text())
            named[:] = {self.view(node).leader for node in self.running}
            return len(named) == 1 and named[0] in self.running

        wait_until("the nodes agreed on a leader", is_agreed)
        return next(node for node in self.running if node == named[0])


class Leasehold(Nodes):
    password = ""

    def command(self, node: int) -> list[str]:
        ports = [self.peer_ports[it] if it == node else self.routes[it] for it in NODES]
        peers = ",".join(f"{it + 1}=127.0.0.1:{ports[it]}" for it in NODES)
        command = [str(servers.program("leasehold")), "serve", "--port", str(self.ports[node])]
        command += ["--dir", str(self.directory / str(node)), "--node-id", str(node + 1)]
        secrets = ["--password", self.password, "--cluster-secret", self.password[::-1]]
        return [*command, "--peers", peers, *(secrets if self.password else [])]

    def connect(self, node: int) -> closing[Connection]:
        connection = Connection(self.ports[node])
        if self.password:
            connection.call("AUTH", self.password)
        return closing(connection)

    def view(self, node: int) -> View:
        with self.connect(node) as connection:
            items = [item.text for item in connection.call("RAFT", "STATUS").items]
        fields = dict(zip(items[::2], items[1::2], strict=True))
        return View(int(fields[b"leader"]) - 1 if fields[b"leader"] else None, int(fields[b"term"]))

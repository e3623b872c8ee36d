"""The servers under a soak, and what is done to them."""

import signal
import subprocess
from contextlib import ExitStack
from enum import Enum
from pathlib import Path

from compat.nodes import NODES, Leasehold, View


class Upset(Enum):
    KILL_LEADER = "kill -9"
    TERMINATE_LEADER = "SIGTERM"
    KILL_FOLLOWER = "kill -9 follower"
    # It stays down until the next upset, and so has to be sent a snapshot.
    LOSE_FOLLOWER = "lose follower"
    KILL_ALL = "kill -9 all"


class Site(Leasehold):
    """Three nodes, or one standalone server, which counts as the leader."""

    def __init__(self, stack: ExitStack, program: Path, size: int, options: list[str]) -> None:
        super().__init__(stack)
        self.program, self.members, self.options = program, NODES[:size], options
        self.is_cluster = size > 1
        self.upsets = list(Upset) if self.is_cluster else list(Upset)[:2]

    def data(self, node: int) -> Path:
        return self.directory / str(node)

    def command(self, node: int) -> list[str]:
        command = [str(self.program), "serve", "--port", str(self.ports[node]), *self.options]
        peers = ",".join(f"{it + 1}=127.0.0.1:{self.peer_ports[it]}" for it in NODES)
        cluster = ["--node-id", str(node + 1), "--peers", peers] if self.is_cluster else []
        return [*command, "--dir", str(self.data(node)), *cluster]

    def view(self, node: int) -> View:
        if self.is_cluster:
            return super().view(node)
        with self.connect(node) as connection:
            connection.call("PING")
        return View(node, 0)

    def start_missing(self) -> int:
        for node in set(self.members) - set(self.running):
            with (self.directory / f"{node}.log").open("a") as log:
                self.running[node] = subprocess.Popen(self.command(node), stdout=log, stderr=log)
        return self.leader()

    def inflict(self, upset: Upset) -> None:
        leader = self.start_missing()
        if upset is Upset.KILL_ALL:
            self.kill_all()
        elif upset is Upset.KILL_LEADER:
            self.kill(leader)
        elif upset is Upset.TERMINATE_LEADER:
            self.running[leader].send_signal(signal.SIGTERM)
            if status := self.running[leader].wait(60):
                raise RuntimeError(f"SIGTERM ended the server with status {status}")
            del self.running[leader]
        else:
            self.kill((leader + 1) % len(self.members))
        if upset is not Upset.LOSE_FOLLOWER:
            self.start_missing()

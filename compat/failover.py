"""Unmodified Sentinel and Cluster clients contend on locks while leaders are killed.

A driver finds its mode, its lock's name, the nodes, their password and the lease in LOCK_MODE,
LOCK_NAME, LOCK_NODES, LOCK_PASSWORD and LOCK_MILLIS. It makes one client, which it never replaces.
Three workers share that, and each prints a line for every try:

    held WORKER     it then keeps the lock until it reads a line
    refused WORKER
    error WORKER    the client reported a failure, which is expected for a while after a kill

So this side decides how long each turn lasts, and sees any second holder during it.
"""

import os
import secrets
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress

from compat import tools
from compat.libraries import drivers
from compat.nodes import NODES, Leasehold

Checks = Iterator[tuple[str, str | None]]

MODES = ("sentinel", "cluster")
# A grant whose reply is lost in a kill blocks the lock for this long.
LEASE_SECONDS = 20
PATIENCE_SECONDS = 60
TURN_SECONDS = 0.02
TURNS = 10


def build() -> dict[str, list[str]]:
    return {
        "redis-py": [*drivers.build_python()[:-1], "compat.libraries.python.failover"],
        "go-redis with redsync": [*drivers.build_go(), "failover"],
        "ioredis": [*drivers.build_node()[:-1], str(drivers.SOURCES / "node/failover.js")],
        "Redisson": [*drivers.build_java()[:-1], "Failover"],
    }


class Contest:
    """One driver's process, and the turns that its workers take."""

    def __init__(self, name: str, mode: str, command: Sequence[str], nodes: Leasehold) -> None:
        self.title, self.log = f"{name} in {mode} mode", nodes.directory / f"{name} {mode}.log"
        settings = {
            "LOCK_MODE": mode,
            "LOCK_NAME": self.title,
            "LOCK_NODES": ",".join(map(nodes.address, NODES)),
            "LOCK_PASSWORD": nodes.password,
            "LOCK_MILLIS": str(LEASE_SECONDS * 1000),
        }
        self.turns: Counter[bytes] = Counter()
        self.refusals = self.holders = self.overlaps = 0
        # While it is clear, a turn does not end.
        self.may_release, self.mutex = threading.Event(), threading.Lock()
        self.may_release.set()
        self.is_kept = self.has_failed = False
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=tools.ROOT,
                env={**os.environ, **settings},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        threading.Thread(target=self.listen, daemon=True).start()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def listen(self) -> None:
        for line in self.process.stdout or ():
            event, _, worker = line.partition(b" ")
            with self.mutex:
                if event == b"refused":
                    self.refusals += 1
                elif event == b"held":
                    self.overlaps += self.holders
                    self.holders += 1
                    self.turns[worker] += 1
                    threading.Thread(target=self.end_turn, daemon=True).start()

    def end_turn(self) -> None:
        time.sleep(TURN_SECONDS)
        if not self.may_release.is_set():
            self.is_kept = True
            self.may_release.wait()
        with self.mutex, suppress(BrokenPipeError):
            self.holders, self.is_kept = self.holders - 1, False
            assert self.process.stdin
            self.process.stdin.write(b"\n")

    def has_progressed(self) -> bool:
        with self.mutex:
            return len(self.turns) > 1 and self.turns.total() >= TURNS

    def count_afresh(self) -> None:
        with self.mutex:
            self.turns.clear()
            self.refusals = 0

    def problem(self, reason: str) -> str:
        self.has_failed = True
        counts = f"{self.turns.total()} turns, {self.refusals} refusals"
        ending = self.log.read_text(errors="replace")[-3000:]
        return f"{reason}: {counts}, exit status {self.process.poll()}\n{ending}"


def expect(contests: list[Contest], claim: str, is_so: Callable[[Contest], bool]) -> Checks:
    """Yields a check for each contest. One that fails is left out from then on."""
    waiting = [contest for contest in contests if not contest.has_failed]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while waiting:
        time.sleep(0.01)
        for contest in list(waiting):
            if is_so(contest):
                problem = None
            elif contest.overlaps:
                problem = contest.problem("there was a second holder")
            elif time.monotonic() > deadline or contest.process.poll() is not None:
                problem = contest.problem("it never happened")
            else:
                continue
            waiting.remove(contest)
            yield f"{contest.title} {claim}", problem


def progress(contests: list[Contest], when: str) -> Checks:
    for contest in contests:
        contest.count_afresh()
        contest.may_release.set()
    return expect(
        contests, f"takes turns {when}", lambda it: it.has_progressed() and not it.overlaps
    )


def keep_locks(contests: list[Contest], why: str) -> Checks:
    for contest in contests:
        contest.may_release.clear()
    return expect(contests, f"holds its lock {why}", lambda it: it.is_kept and not it.overlaps)


def is_refused(contest: Contest) -> bool:
    """Ends the long turn once the other workers have been told that it is still going on."""
    if is_so := contest.refusals >= TURNS and not contest.overlaps:
        contest.may_release.set()
    return is_so


def check() -> Checks:
    commands = build()
    with ExitStack() as stack:
        nodes = Leasehold(stack)
        nodes.password = secrets.token_hex(16)
        nodes.start_missing()
        contests = []
        for name, command in commands.items():
            for mode in MODES:
                contests.append(Contest(name, mode, command, nodes))
                stack.callback(contests[-1].close)
        yield from progress(contests, "at first")

        yield from keep_locks(contests, "when the leader is killed")
        nodes.kill(nodes.leader())
        nodes.leader()
        for contest in contests:
            contest.count_afresh()
        yield from expect(contests, "is refused that lock by the next leader", is_refused)
        yield from progress(contests, "after that")

        # This kill falls among grants and releases.
        nodes.kill(nodes.start_missing())
        nodes.leader()
        yield from progress(contests, "after a second kill")

        # This shows that the checks above can fail.
        yield from keep_locks(contests, "when it is deleted")
        with nodes.connect(nodes.leader()) as connection:
            connection.call("FLUSHALL")
        yield from expect(contests, "is then seen with two holders", lambda it: it.overlaps > 0)

"""Sends the same seeded random commands to Leasehold and Redis, and compares every reply."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing

from compat import servers
from compat.generate import Command, Generator
from compat.resp import Connection, Reply
from compat.wire import comparable

COMMANDS_PER_SEED = 5000
# How far apart two servers' answers about time may be, in each command's own unit.
TIME_SLACK = {"TTL": 5, "EXPIRETIME": 5, "PTTL": 5000, "PEXPIRETIME": 5000}
UNORDERED = {"KEYS"}


def agree(command: Command, ours: Reply, theirs: Reply, queued: list[Command]) -> bool:
    name = command[3] if command[0] == "EVAL" else command[0]
    if ours.kind != theirs.kind or len(ours.items) != len(theirs.items):
        return False
    if name == "EXEC" and ours.kind == "*":
        replies = zip(queued, ours.items, theirs.items, strict=True)
        return all(agree(each, a, b, []) for each, a, b in replies)
    if name in TIME_SLACK and ours.kind == ":" and int(theirs.text) > 0:
        return abs(int(ours.text) - int(theirs.text)) <= TIME_SLACK[name]
    if name in UNORDERED and ours.items:
        return sorted(ours.items) == sorted(theirs.items)
    return comparable(ours) == comparable(theirs)


def play(seed: int, ports: list[int]) -> str | None:
    generator, recent = Generator(seed), deque[str](maxlen=8)
    queued: list[list[Command]] = [[], []]
    with ExitStack() as stack:
        clients = [
            [stack.enter_context(closing(Connection(port, protocol))) for port in ports]
            for protocol in (2, 3)
        ]
        for connection in clients[0]:
            connection.call("FLUSHALL")
        for _ in range(COMMANDS_PER_SEED):
            client, command = generator.random.randrange(2), generator.command()
            ours, theirs = (connection.call(*command) for connection in clients[client])
            recent.append(f"  RESP{client + 2}: {[word[:24] for word in command]}")
            if not agree(command, ours, theirs, queued[client]):
                return "\n".join([*recent, f"  leasehold: {ours}", f"  redis:     {theirs}"])
            if theirs == Reply("+", b"QUEUED"):
                queued[client].append(command)
            elif command == ["MULTI"] and theirs.kind == "+":
                queued[client].clear()
    return None


def check(seeds: int) -> Iterator[tuple[str, str | None]]:
    with (
        servers.running("leasehold", durable=True) as ours,
        servers.running("redis", durable=False) as theirs,
    ):
        for seed in range(seeds):
            yield f"seed {seed}", play(seed, [ours.port, theirs.port])

"""Sends the same seeded random commands to Leasehold and Redis, and compares every reply, keyspace
notification, message and invalidation."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing

from compat import servers
from compat.generate import Generator
from compat.generate.words import Command
from compat.resp import Connection, Reply
from compat.wire import comparable

COMMANDS_PER_SEED = 3000
# How far apart two servers' answers about time may be, in each command's own unit.
TIME_SLACK = {"TTL": 5, "EXPIRETIME": 5, "PTTL": 5000, "PEXPIRETIME": 5000}
# Replies in no set order, and how many elements go together.
UNORDERED = {"HGETALL": 2, "HSCAN": 2, "ZSCAN": 2} | dict.fromkeys(
    ["KEYS", "HKEYS", "HVALS", "SMEMBERS", "SPOP", "SUNION", "SINTER", "SDIFF", "SSCAN"], 1
)
RANDOM = {"HRANDFIELD", "SRANDMEMBER", "ZRANDMEMBER"}


def shape(reply: Reply) -> Reply:
    return reply if reply.kind == "-" else Reply(reply.kind, items=tuple(map(shape, reply.items)))


def unsigned_zero(reply: Reply) -> Reply:
    """Redis prints a score of -0 with its sign or without, by how the set is stored."""
    text = b"0" if reply.text == b"-0" else reply.text
    return Reply(reply.kind, text, tuple(map(unsigned_zero, reply.items)))


def same_digits(reply: Reply) -> Reply:
    """Redis's ZSCAN prints 17 digits for a large set, and the shortest form for a small one."""
    text = (
        repr(float(reply.text)).encode() if re.fullmatch(rb"-?[\d.]+", reply.text) else reply.text
    )
    return Reply(reply.kind, text, tuple(map(same_digits, reply.items)))


def agree(command: Command, ours: Reply, theirs: Reply, queued: list[Command]) -> bool:
    name = command[3] if command[0] == "EVAL" else command[0]
    if ours.kind != theirs.kind or len(ours.items) != len(theirs.items):
        return False
    if name == "EXEC" and ours.kind == "*":
        replies = zip(queued, ours.items, theirs.items, strict=True)
        return all(agree(each, a, b, []) for each, a, b in replies)
    if name in TIME_SLACK and ours.kind == ":" and int(theirs.text) > 0:
        return abs(int(ours.text) - int(theirs.text)) <= TIME_SLACK[name]
    if name.startswith(("Z", "BZ")):
        theirs = unsigned_zero(theirs)
    if name == "ZSCAN":
        ours, theirs = same_digits(ours), same_digits(theirs)
    if name in RANDOM:
        return shape(ours) == shape(theirs)
    if name in UNORDERED and ours.items:
        size = 1 if "NOVALUES" in command else UNORDERED[name]
        a, b = (r.items[1].items if name.endswith("SCAN") else r.items for r in (ours, theirs))
        a_groups, b_groups = (
            sorted(x[at : at + size] for at in range(0, len(x), size)) for x in (a, b)
        )
        return a_groups == b_groups
    return comparable(ours) == comparable(theirs)


class Side:
    """One server, with a RESP2 client, a RESP3 client that tracks its reads, and a listener."""

    def __init__(self, port: int, stack: ExitStack) -> None:
        *self.clients, self.listener = (
            stack.enter_context(closing(Connection(port, protocol))) for protocol in (2, 3, 3)
        )
        self.listener.call("FLUSHALL")
        self.listener.call("CONFIG", "SET", "notify-keyspace-events", "KEAnoc")
        listener_id = self.listener.call("CLIENT", "ID").text
        self.clients[1].call("CLIENT", "TRACKING", "ON", "REDIRECT", listener_id)
        self.listener.call("PSUBSCRIBE", "*")
        self.listener.call("SSUBSCRIBE", "news")

    def heard(self) -> list[Reply]:
        """Messages in order, and then invalidations, whose order means nothing."""
        pushes = self.listener.call_among_pushes("PING")[1]
        messages = [push for push in pushes if push.items[0].text != b"invalidate"]
        return messages + sorted(set(pushes) - set(messages))


def play(seed: int, ports: list[int]) -> str | None:
    generator, recent = Generator(seed), deque[str](maxlen=6)
    queued: list[list[Command]] = [[], []]
    with ExitStack() as stack:
        sides = [Side(port, stack) for port in ports]
        for _ in range(COMMANDS_PER_SEED):
            client, command = generator.random.randrange(2), generator.command()
            ours, theirs = (side.clients[client].call(*command) for side in sides)
            recent.append(f"  RESP{client + 2}: {[word[:24] for word in command[:16]]}")
            if not agree(command, ours, theirs, queued[client]):
                return "\n".join([*recent, f"  leasehold: {ours}", f"  redis:     {theirs}"])
            we_heard, they_heard = (side.heard() for side in sides)
            if we_heard != they_heard:
                ours_said, theirs_said = ([p.items[-1] for p in x] for x in (we_heard, they_heard))
                return "\n".join(
                    [*recent, f"  leasehold: {ours_said}", f"  redis:     {theirs_said}"]
                )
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

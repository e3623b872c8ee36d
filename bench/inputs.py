"""Inputs of other shapes than the targets', so that a slow path cannot hide behind a fast one."""

import random
from collections.abc import Callable, Sequence

from bench.loads import SERVERS, load, replay
from bench.trial import PINNED, Row, Table, Trial
from compat import servers
from compat.resp import encode

TOKEN = "t" * 32
# Each batch has its own number in place of this.
BATCH = "#" * 10
OK, ONE = b"+OK\r\n", b":1\r\n"
MEGABYTE = b"v" * (1 << 20)

# Commands, and the replies that they must get.
Exchange = tuple[Sequence[Sequence[str | bytes]], bytes]


def replayed(
    title: str,
    exchange: Callable[[int], Exchange],
    per_batch: int,
    per_second: int,
    *,
    protocol: int = 2,
    durable: bool = False,
) -> Trial:
    def measure(name: str, seconds: float) -> float:
        exchanges = [exchange(number) for number in range(per_batch)]
        batch = b"".join(encode(command) for commands, _ in exchanges for command in commands)
        numbers = range(max(1, int(seconds * per_second / per_batch)))
        batches = (batch.replace(BATCH.encode(), b"%010d" % number) for number in numbers)
        due = b"".join(replies for _, replies in exchanges)
        with servers.running(name, durable=durable, prefix=PINNED) as server:
            return per_batch * replay(server, batches, due, protocol)

    return Trial.of(Row(f"input, {title} (per processor second)", 1), measure)


def loaded(title: str, *options: str, durable: bool = False) -> Trial:
    def measure(name: str, seconds: float) -> float:
        length = [] if "-n" in options else ["--duration", f"{seconds * 1000:.0f}ms"]
        # Redis stops at 10,000 by default, and the check that it has started takes one.
        room = [] if name == "leasehold" else ["--maxclients", "11000"]
        with servers.running(name, durable=durable, prefix=PINNED, options=room) as server:
            return load(server, *options, *length)

    return Trial.of(Row(f"input, {title} (commands/s)", 1), measure)


def acquire(key: str, ttl: int = 600_000) -> list[str]:
    return ["SET", key, TOKEN, "NX", "PX", str(ttl)]


def new_key(number: int) -> str:
    return f"lock:{BATCH}{number:08}"


def hot_key(_: int) -> Exchange:
    commands = [acquire("hot"), acquire("hot"), acquire("hot"), ["DEL", "hot"]]
    return commands, OK + b"$-1\r\n" * 2 + ONE


def short_ttl(number: int) -> Exchange:
    return [acquire(new_key(number), random.Random(number).randint(1, 500))], OK


def transaction(number: int) -> Exchange:
    key = new_key(number)
    commands = [
        ["MULTI"],
        ["SETNX", key, TOKEN],
        ["PEXPIRE", key, "600000"],
        ["EXEC"],
        ["DEL", key],
    ]
    return commands, OK + b"+QUEUED\r\n" * 2 + b"*2\r\n" + ONE * 3


def watched_release(number: int) -> Exchange:
    key = new_key(number)
    commands = [acquire(key), ["WATCH", key], ["GET", key], ["MULTI"], ["DEL", key], ["EXEC"]]
    return commands, OK * 2 + b"$32\r\n%s\r\n" % TOKEN.encode() + OK + b"+QUEUED\r\n*1\r\n" + ONE


def script_in_full(number: int) -> Exchange:
    key = new_key(number)
    script = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end"
    return [acquire(key), ["EVAL", script, "1", key, TOKEN]], OK + ONE


def refusal_in_resp3(number: int) -> Exchange:
    key = new_key(number)
    return [acquire(key), acquire(key), ["DEL", key]], OK + b"_\r\n" + ONE


def large_value(_: int) -> Exchange:
    return [["SET", "large", MEGABYTE], ["GET", "large"]], OK + b"$1048576\r\n%s\r\n" % MEGABYTE


TABLE = Table(
    SERVERS,
    "To the better peer",
    [
        replayed(
            "RESP3, a grant, a refusal and a release", refusal_in_resp3, 32, 100_000, protocol=3
        ),
        replayed("one hot key, a grant, two refusals and a release", hot_key, 32, 100_000),
        replayed("`SETNX` and `PEXPIRE` in `MULTI`, and a release", transaction, 32, 50_000),
        replayed("a release by `WATCH` and `MULTI`", watched_release, 32, 50_000),
        replayed("a release by `EVAL`", script_in_full, 32, 50_000),
        replayed("TTLs of 1 to 500 ms, left to lapse", short_ttl, 128, 500_000),
        replayed("a 1 MB value, set and read", large_value, 1, 250),
        replayed("a 1 MB value, set and read, durable", large_value, 1, 100, durable=True),
        loaded("1 kB keys, cycle, piped", "cycle", "-P", "32", "--key-bytes", "1024"),
        loaded("1 kB keys, script, piped", "script", "-P", "32", "--key-bytes", "1024"),
        loaded("10 million keys, acquire, piped", "acquire", "-P", "32", "-n", "10000000"),
        loaded("10,000 connections, cycle", "cycle", "-c", "10000"),
        loaded("10,000 connections, cycle, durable", "cycle", "-c", "10000", durable=True),
    ],
)

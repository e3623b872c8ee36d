"""The mixed load. Each workload is a generator that yields the seconds to rest before its next step.

Every key is reused or expires, so the data stays the same size. Tokens, channels and short-lived
keys never repeat, so anything that the server keeps by name shows as growth.
"""

import itertools
import random
import secrets
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from bench.soaking.client import Client, Request, encode_all
from bench.soaking.ledger import Lease, Ledger

Steps = Iterator[float]
Workload = Callable[[Client, Ledger], Steps]

NOT_LOST = "no acknowledged write is lost"
# After a lapse the key may be a shared lock, which GET refuses.
RELEASE = "return redis.pcall('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1]) or 0"
BURST = "for i = 1, 100 do redis.call('set', ARGV[1] .. i, i, 'nx', 'px', i * 10) end"
# Takes step n only after step n - 1, so it can be repeated. Returns the step that it found.
SLIDE = """
local n, width = tonumber(ARGV[1]), tonumber(ARGV[2])
local found = tonumber(redis.call('get', 'step') or -1)
if found == n - 1 then
  redis.call('set', 'step', n)
  redis.call('rpush', 'list', n) redis.call('ltrim', 'list', -width, -1)
  redis.call('hset', 'hash', n, n) redis.call('hdel', 'hash', n - width)
  redis.call('sadd', 'set', n) redis.call('srem', 'set', n - width)
  redis.call('zadd', 'zset', n, n) redis.call('zrem', 'zset', n - width)
end
return found
"""


def names(prefix: str, count: int) -> Iterator[tuple[str, str]]:
    """One of `count` keys and a new token, for ever."""
    while True:
        yield f"{prefix}:{random.randrange(count)}", secrets.token_hex(8)


def acquire(
    client: Client, ledger: Ledger, key: str, token: str, ttl: int, *options: str | int
) -> Lease | None:
    floor = ledger.highest_fence
    if not (reply := client.call("LOCK.ACQUIRE", key, token, ttl, *options)).items:
        return None
    fence, valid = (int(item.text) for item in reply.items)
    ledger.note_fence(fence, floor)
    ledger.grant(lease := Lease(key, token, client.sent + valid / 1000, "SHARED" in options))
    return lease


def end(client: Client, ledger: Ledger, lease: Lease, *request: str | bytes | int) -> bool:
    """Sends a request that ends the lease, and replies 1 if it was still held."""
    ledger.give_up(lease)
    was_held = client.call(*request).text == b"1"
    ledger.confirm(lease, was_held or client.was_repeated)
    return was_held


def redis_locks(client: Client, ledger: Ledger) -> Steps:
    for key, token in names("lock", 3):
        if client.call("SET", key, token, "NX", "PX", 2000).text == b"OK":
            ledger.grant(lease := Lease(key, token, client.sent + 2))
            yield 0.05
            end(client, ledger, lease, "EVAL", RELEASE, 1, key, token)
        yield 0.05


def native_locks(client: Client, ledger: Ledger) -> Steps:
    """These contend with `redis_locks` too."""
    for key, token in names("lock", 3):
        mode = random.choice([[], ["SHARED"]])
        if lease := acquire(client, ledger, key, token, 2000, "WAIT", 500, *mode):
            yield 0.05
            end(client, ledger, lease, "LOCK.RELEASE", key, token)
        yield 0.05


def abandoned_locks(client: Client, ledger: Ledger) -> Steps:
    """Watches each lease to its end, so that every kill falls within one."""
    for key, token in names("abandoned", 1):
        if lease := acquire(client, ledger, key, token, 5000, "WAIT", 500):
            while client.call("LOCK.FENCE", key, token).kind == ":":
                ledger.check("leases lapse", client.sent < lease.until + 30, lease)
                yield 0.1
            ledger.confirm(lease, is_held=False)
        yield 0


def cache_fills(client: Client, ledger: Ledger) -> Steps:
    for key, token in names("cache", 10):
        state, value = client.call("CACHE.GET", key, token, 2000, "WAIT", 500).items
        content = key.encode() * 500
        if state.text == b"fill":
            ledger.grant(lease := Lease(key, token, client.sent + 2))
            yield 0.05
            end(client, ledger, lease, "CACHE.FILL", key, token, content, 500, "STALE", 500)
        elif state.text != b"busy":
            ledger.check("a cache entry is what was filled", value.text == content, key)
        yield 0.1


def run_once(client: Client, ledger: Ledger) -> Steps:
    for key, token in names("once", 100):
        floor, known = ledger.highest_fence, ledger.results.get(key)
        state, value = client.call("ONCE.BEGIN", key, token, 2000, "WAIT", 500).items
        if known and known.is_valid():
            is_kept = (state.text, value.text) == (b"done", known.token.encode())
            ledger.check("run-once results stay", is_kept, (known, state, value))
        if state.text == b"run":
            ledger.note_fence(int(value.text), floor)
            ledger.grant(lease := Lease(key, token, client.sent + 2))
            yield 0.05
            until = time.monotonic() + 30
            if end(client, ledger, lease, "ONCE.FINISH", key, token, token, 30_000):
                ledger.results[key] = Lease(key, token, until)
        yield 0.1


def large_values(client: Client, ledger: Ledger) -> Steps:
    """Writes about 1 MB a second, which is what rolls the log and brings on snapshots."""
    written: dict[str, bytes] = {}
    for number in itertools.cycle(range(100)):
        key, value = f"large:{number}", random.randbytes(8) * random.randrange(1, 12_000)
        old = client.call("SET", key, value, "GET").text
        is_right = old == written.get(key, b"") or (client.was_repeated and old == value)
        ledger.check(NOT_LOST, is_right, key)
        written[key] = value
        yield 0.05


def collections(client: Client, ledger: Ledger) -> Steps:
    """Slides a window of numbers through a list, a hash, a set and a sorted set."""
    width = 300
    reads: list[Request] = [("LRANGE", "list", 0, -1), ("ZRANGE", "zset", 0, -1)]
    reads += [("HVALS", "hash"), ("SMEMBERS", "set")]
    for step in itertools.count():
        found = int(client.call("EVAL", SLIDE, 0, step, width).text)
        is_right = found == step - 1 or (client.was_repeated and found == step)
        ledger.check(NOT_LOST, is_right, f"step {step} came after step {found}")
        if step % 50 == 0:
            window = list(range(step + 1)[-width:])
            for read, reply in zip(reads, client.pipeline(*reads), strict=True):
                ledger.check(NOT_LOST, sorted(int(it.text) for it in reply.items) == window, read)
        yield 0.1


def short_lives(client: Client, _: Ledger) -> Steps:
    """Also fills both rings of the history within the warm-up."""
    while True:
        prefix = secrets.token_hex(8)
        sets = [("SET", f"{prefix}:{it}", it, "PX", it * 20) for it in range(1, 100)]
        client.pipeline(("EVAL", BURST, 0, prefix), *sets)
        yield 0.2


def messages(client: Client, ledger: Ledger) -> Steps:
    while True:
        channel = secrets.token_hex(8)
        # A kill takes the subscription with it.
        with suppress(ConnectionError), closing(client.dial()) as subscriber:
            if subscriber.call(random.choice(["SUBSCRIBE", "PSUBSCRIBE"]), channel).items:
                client.call("PUBLISH", channel, channel)
                message = subscriber.read()
                is_right = message.items[-1].text == channel.encode()
                ledger.check("a subscriber gets its message", is_right, message)
        yield 0.2


def vanishing_clients(client: Client, _: Ledger) -> Steps:
    """Each leaves something behind, and reads none of its replies."""
    while True:
        name = secrets.token_hex(8)
        last_words = [
            encode_all(("LOCK.ACQUIRE", name, name, 5000, "EPHEMERAL", "LABEL", name)),
            encode_all(("LOCK.ACQUIRE", "abandoned:0", name, 10, "WAIT", 60_000)),
            encode_all(("WATCH", name), ("MULTI",), ("SET", name, name * 1000)),
            encode_all(("HELLO", 3), ("CLIENT", "TRACKING", "ON"), ("GET", name)),
            encode_all(("BLPOP", name, 0)),
            encode_all(*(("GET", f"large:{it}") for it in range(10))),
            encode_all(("SET", name, name * 1000))[:-100],
        ]
        with suppress(ConnectionError), closing(client.dial()) as connection:
            resets = struct.pack("ii", random.randrange(2), 0)
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, resets)
            connection.socket.sendall(random.choice(last_words))
            yield 0.1
        yield 0.01


# A client for each.
MIX: list[Workload] = [
    *[redis_locks, cache_fills, run_once] * 2,
    *[native_locks] * 4,
    *[abandoned_locks, large_values, collections, short_lives, messages, vanishing_clients],
]

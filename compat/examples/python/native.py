"""Locks, cache fill and run-once keys with redis-py. Usage: python native.py PORT"""

import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis

LEASE = 30_000
# Below the client's socket timeout, which knows nothing of WAIT.
WAIT = 20_000
CALLERS = 8

# Any: a reply's shape depends on the command.
Call = Callable[..., Any]


def locks(call: Call) -> None:
    fence, valid = call("LOCK.ACQUIRE", "order:42", "alice", LEASE, "LABEL", "billing")
    assert valid == LEASE
    assert call("LOCK.ACQUIRE", "order:42", "bob", LEASE) is None
    assert call("SET", "order:42", "bob", "NX", "PX", LEASE) is None
    # Asking again, as after a lost reply, gives the same fence.
    assert call("LOCK.ACQUIRE", "order:42", "alice", LEASE)[0] == fence
    assert call("LOCK.RENEW", "order:42", "bob", LEASE) == 0
    assert call("LOCK.RENEW", "order:42", "alice", LEASE) == 1
    assert call("LOCK.GUARD", "order:42", "alice", "INCR", "shipped") == 1

    with ThreadPoolExecutor() as pool:
        bob = pool.submit(call, "LOCK.ACQUIRE", "order:42", "bob", LEASE, "WAIT", WAIT)
        await_waiters(call, "order:42", 1)
        assert call("LOCK.INFO", "order:42")["holders"][0]["label"] == "billing"
        assert call("LOCK.RELEASE", "order:42", "alice") == 1
        # The release has already handed the lock over.
        assert call("GET", "order:42") == "bob"
        assert bob.result()[0] > fence
    assert error_code(call, "LOCK.GUARD", "order:42", "alice", "INCR", "shipped") == "NOTHELD"
    assert call("GET", "shipped") == "1"

    permits = [call("LOCK.ACQUIRE", "printers", token, LEASE, "LIMIT", 2) for token in "abc"]
    assert [permit is not None for permit in permits] == [True, True, False]
    assert call("LOCK.MACQUIRE", 2, "order:41", "order:42", "carol", LEASE) is None
    assert call("EXISTS", "order:41") == 0


def cached(call: Call, key: str, load: Callable[[], str]) -> str:
    token = uuid.uuid4().hex
    outcome, value = call("CACHE.GET", key, token, LEASE, "WAIT", WAIT)
    if outcome == "busy":
        raise TimeoutError(f"{key} is still being filled")
    if outcome == "fill":
        try:
            value = load()
        except Exception:
            # The next waiter need not sit out the lease.
            call("LOCK.RELEASE", key, token)
            raise
        call("CACHE.FILL", key, token, value, 60_000, "STALE", 600_000)
    return str(value)


def cache_fill(call: Call) -> None:
    loads = []

    def load() -> str:
        loads.append("price:7")
        await_waiters(call, "price:7", CALLERS - 1)
        return "9.99"

    assert together(lambda: cached(call, "price:7", load)) == ["9.99"] * CALLERS
    assert len(loads) == 1

    # The price changes while Alice is loading it, so what she read is refused.
    assert call("CACHE.GET", "price:8", "alice", LEASE) == ["fill", None]
    assert call("DEL", "price:8") == 0
    assert call("CACHE.FILL", "price:8", "alice", "old", 60_000) == 0


def once(call: Call, key: str, request: str, work: Callable[[int], str]) -> str:
    """`work` gets a fence, because it runs again if its lease lapses midway."""
    token = uuid.uuid4().hex
    outcome, value = call("ONCE.BEGIN", key, token, LEASE, "FINGERPRINT", request, "WAIT", WAIT)
    if outcome == "busy":
        raise TimeoutError(f"{key} is still running")
    if outcome == "run":
        value = work(value)
        if not call("ONCE.FINISH", key, token, value, 86_400_000):
            raise TimeoutError(f"the lease on {key} lapsed")
    return str(value)


def run_once(call: Call) -> None:
    charges = []

    def charge(fence: int) -> str:
        charges.append(fence)
        await_waiters(call, "pay:1", CALLERS - 1)
        return "receipt 1"

    assert together(lambda: once(call, "pay:1", "20 EUR", charge)) == ["receipt 1"] * CALLERS
    assert once(call, "pay:1", "20 EUR", charge) == "receipt 1"
    assert len(charges) == 1
    assert error_code(call, "ONCE.BEGIN", "pay:1", "bob", LEASE, "FINGERPRINT", "5") == "MISMATCH"


def together(caller: Callable[[], str]) -> list[str]:
    with ThreadPoolExecutor(CALLERS) as pool:
        return list(pool.map(lambda _: caller(), range(CALLERS)))


def await_waiters(call: Call, key: str, count: int) -> None:
    deadline = time.monotonic() + WAIT / 1000
    while len(call("LOCK.INFO", key)["waiters"]) < count:
        assert time.monotonic() < deadline, f"{key} never had {count} waiters"
        time.sleep(0.005)


def error_code(call: Call, *command: str | int) -> str | None:
    try:
        call(*command)
    except redis.ResponseError as error:
        return str(error).split()[0]
    return None


def main(port: int) -> None:
    client = redis.Redis("127.0.0.1", port, protocol=3, decode_responses=True, socket_timeout=30)
    for example in (locks, cache_fill, run_once):
        example(client.execute_command)
    print("all as expected")


if __name__ == "__main__":
    main(int(sys.argv[1]))

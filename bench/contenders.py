"""Processes that contend for one lock through redis-py.

The arguments are PORT KEY native|redis-py CONTENDERS HOLD_MS RUN_MS. It prints a line for each
turn: the nanosecond at which the lock was got, the one at which its release began, and who had it.
"""

import functools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import redis

LEASE_SECONDS = 30


@contextmanager
def native_lock(client: redis.Redis, key: str, token: str) -> Iterator[None]:
    millis = LEASE_SECONDS * 1000
    call: Callable[..., object] = client.execute_command
    if not call("LOCK.ACQUIRE", key, token, millis, "WAIT", millis):
        raise RuntimeError("the wait for the lock ran out")
    yield
    if call("LOCK.RELEASE", key, token) != 1:
        raise RuntimeError("the lock was lost")


def take_turns(port: int, key: str, kind: str, hold: float, end: float, contender: int) -> str:
    turns: list[tuple[int, int]] = []
    with redis.Redis("127.0.0.1", port) as client:
        while time.monotonic() < end:
            with (
                native_lock(client, key, f"{contender}:{len(turns)}")
                if kind == "native"
                else client.lock(key, timeout=LEASE_SECONDS)
            ):
                acquired = time.monotonic_ns()
                time.sleep(hold)
                turns.append((acquired, time.monotonic_ns()))
    return "".join(f"{acquired} {releasing} {contender}\n" for acquired, releasing in turns)


def main() -> None:
    port, key, kind = sys.argv[1:4]
    contenders, hold_millis, run_millis = map(int, sys.argv[4:])
    end = time.monotonic() + run_millis / 1000
    contend = functools.partial(take_turns, int(port), key, kind, hold_millis / 1000, end)
    # Any other start imports redis-py again for each, which can take longer than the run.
    with ProcessPoolExecutor(contenders, multiprocessing.get_context("fork")) as processes:
        sys.stdout.writelines(processes.map(contend, range(contenders)))


if __name__ == "__main__":
    main()

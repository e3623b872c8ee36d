"""Adapts each library to the scenarios."""

import os
from collections.abc import Callable

import redis
import redis_lock  # type: ignore[import-untyped]
from redis.exceptions import LockNotOwnedError

from compat.libraries.python.scenarios import WAIT_LIMIT, Lock


def connect() -> redis.Redis:
    client = redis.Redis(
        host="127.0.0.1",
        port=int(os.environ["LOCK_PORT"]),
        password=os.environ["LOCK_PASSWORD"],
        ssl=True,
        ssl_ca_certs=os.environ["LOCK_CA"],
        # The default would cut a BLPOP short and send it again, which hides a lost wake-up.
        socket_timeout=2 * WAIT_LIMIT,
    )
    client.ping()  # Connects now, so that the handshake takes nothing out of a lease.
    return client


class RedisPy:
    def __init__(self, name: str, lease: int) -> None:
        self.lock = connect().lock(name, timeout=lease, thread_local=False)

    def try_acquire(self) -> bool:
        return bool(self.lock.acquire(blocking=False))

    def acquire(self) -> bool:
        return bool(self.lock.acquire(blocking_timeout=WAIT_LIMIT))

    def renew(self) -> None:
        self.lock.reacquire()

    def release(self) -> bool:
        try:
            self.lock.release()
        except LockNotOwnedError:
            return False
        return True


class PythonRedisLock:
    def __init__(self, name: str, lease: int) -> None:
        self.lock = redis_lock.Lock(connect(), name, expire=lease)

    def try_acquire(self) -> bool:
        return bool(self.lock.acquire(blocking=False))

    def acquire(self) -> bool:
        return bool(self.lock.acquire(timeout=WAIT_LIMIT))

    def renew(self) -> None:
        self.lock.extend()

    def release(self) -> bool:
        try:
            self.lock.release()
        except redis_lock.NotAcquired:
            return False
        return True


LIBRARIES: dict[str, Callable[[str, int], Lock]] = {
    "redis-py": RedisPy,
    "python-redis-lock": PythonRedisLock,
}

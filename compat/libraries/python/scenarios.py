"""The five scenarios, for any library."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Protocol

# In seconds. A waiter's own timeout is well past PROMPTLY, and the long lease is past both, so
# that only a release can let a waiter in on time.
SHORT_LEASE = 3
PROMPTLY = 10
WAIT_LIMIT = 30
LONG_LEASE = 60

WORKERS = 4
ROUNDS = 10


class Lock(Protocol):
    """One would-be owner of a lock, with its own connection."""

    def try_acquire(self) -> bool: ...

    def acquire(self) -> bool:
        """Waits in the library's own way, for up to WAIT_LIMIT."""

    def renew(self) -> None: ...

    def release(self) -> bool:
        """Returns False if the library says that this is not the owner."""


# Takes the lease, and makes another owner for the scenario's lock.
NewOwner = Callable[[int], Lock]


def contention(new_owner: NewOwner) -> None:
    counter = 0

    def work(lock: Lock) -> None:
        nonlocal counter
        for _ in range(ROUNDS):
            assert lock.acquire(), "a worker never got the lock"
            seen = counter
            time.sleep(0.005)  # Without the lock, the other workers now read the same value.
            counter = seen + 1
            assert lock.release(), "a worker's release was refused"

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, [new_owner(LONG_LEASE) for _ in range(WORKERS)]))
    assert counter == WORKERS * ROUNDS, f"updates were lost: the counter is {counter}"


def renewal(new_owner: NewOwner) -> None:
    holder, rival = new_owner(SHORT_LEASE), new_owner(LONG_LEASE)
    assert holder.try_acquire(), "a free lock was refused"
    until = time.monotonic() + 2 * SHORT_LEASE
    while time.monotonic() < until:
        time.sleep(SHORT_LEASE / 6)
        holder.renew()
        assert not rival.try_acquire(), "a rival took a renewed lock"
    assert holder.release(), "the holder's release was refused"
    assert rival.try_acquire(), "the lock was not free after its release"


def non_owner(new_owner: NewOwner) -> None:
    # A former owner, because some libraries send nothing for one that never held the lock.
    former, holder, rival = new_owner(SHORT_LEASE), new_owner(LONG_LEASE), new_owner(LONG_LEASE)
    assert former.try_acquire(), "a free lock was refused"
    take_once_expired(holder)
    assert not former.release(), "a former owner's release was not refused"
    assert not rival.try_acquire(), "a former owner freed the holder's lock"
    assert holder.release(), "the holder's release was refused"
    assert rival.try_acquire(), "the lock was not free after its release"


def expiry(new_owner: NewOwner) -> None:
    holder, rival = new_owner(SHORT_LEASE), new_owner(LONG_LEASE)
    start = time.monotonic()
    assert holder.try_acquire(), "a free lock was refused"
    take_once_expired(rival)
    # A slow machine can only lengthen this, so the margin is just for rounding.
    assert time.monotonic() - start > SHORT_LEASE - 0.1, "the lock was free before its lease ended"


def blocking_wait(new_owner: NewOwner) -> None:
    holder, waiter = new_owner(LONG_LEASE), new_owner(LONG_LEASE)
    assert holder.try_acquire(), "a free lock was refused"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.acquire)
        assert not wait([waiting], 2).done, f"the waiter did not wait, and got {waiting.result()}"
        assert holder.release(), "the holder's release was refused"
        assert wait([waiting], PROMPTLY).done, "the release did not wake the waiter"
        assert waiting.result(), "the waiter gave up"
    assert not holder.try_acquire(), "the waiter does not hold the lock"


def take_once_expired(lock: Lock) -> None:
    deadline = time.monotonic() + SHORT_LEASE + PROMPTLY
    while not lock.try_acquire():
        assert time.monotonic() < deadline, "the lock never expired"
        time.sleep(0.1)


SCENARIOS = {
    "contention": contention,
    "renewal": renewal,
    "non-owner": non_owner,
    "expiry": expiry,
    "blocking-wait": blocking_wait,
}

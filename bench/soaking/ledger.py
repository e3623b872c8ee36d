"""What the clients have been promised, and the promises that were broken."""

import threading
import time
from collections import Counter, defaultdict
from typing import NamedTuple


class Lease(NamedTuple):
    key: str
    token: str
    # On this side's clock, counted from before the request, so never later than the server's.
    until: float
    is_shared: bool = False

    def is_valid(self) -> bool:
        return time.monotonic() < self.until


class Ledger:
    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.checks: Counter[str] = Counter()
        self.breaches: list[str] = []
        self.holders: defaultdict[str, set[Lease]] = defaultdict(set)
        self.highest_fence = 0
        # For each run-once key, the lease of the token that finished it, which lasts for `keep`.
        self.results: dict[str, Lease] = {}

    def check(self, invariant: str, holds: bool, detail: object) -> None:
        with self.mutex:
            self.checks[invariant] += 1
            if not holds:
                self.breaches.append(f"{invariant}: {detail}")

    def grant(self, lease: Lease) -> None:
        with self.mutex:
            holders = {it for it in self.holders[lease.key] if it.is_valid()}
            rivals = [it for it in holders if not (it.is_shared and lease.is_shared)]
            # A reply that was read late may tell of a lease that has since passed to another.
            self.check("one holder at a time", not (rivals and lease.is_valid()), (lease, rivals))
            self.holders[lease.key] = holders | {lease}

    def give_up(self, lease: Lease) -> None:
        with self.mutex:
            self.holders[lease.key].discard(lease)

    def confirm(self, lease: Lease, is_held: bool) -> None:
        self.check("no lease ends early", is_held or not lease.is_valid(), lease)

    def note_fence(self, fence: int, floor: int) -> None:
        """`floor` is what `highest_fence` was before the request was first sent."""
        with self.mutex:
            self.check("fences rise", fence > floor, f"{fence} came after {floor}")
            self.highest_fence = max(self.highest_fence, fence)

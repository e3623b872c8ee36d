"""Keeps one server or three nodes under a steady mixed load, kills them, and checks the promises.

The exit status is 1 if an invariant breaks, or if memory, disk use, descriptors, threads or latency
grow. Growth can only be judged in a run of six minutes or more.
"""

import argparse
import itertools
import random
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, closing

from bench.soaking import resources
from bench.soaking.client import Client
from bench.soaking.ledger import Ledger
from bench.soaking.resources import Sample
from bench.soaking.site import Site
from bench.soaking.workloads import MIX, Workload
from compat import servers

# As shares of the run. They come in bursts, which leaves two long lives for a leak to show in.
UPSETS_AT = (0.02, 0.04, 0.06, 0.08, 0.13, 0.55, 0.57, 0.59, 0.61, 0.66, 0.98)
PERIODS = 10


def work(workload: Workload, client: Client, ledger: Ledger, stop: threading.Event) -> None:
    try:
        with closing(client):
            for rest in workload(client, ledger):
                if stop.wait(rest * random.uniform(0.5, 1.5)):
                    return
    except Exception as error:  # noqa: BLE001 - a client that stops for any reason fails the run
        ledger.check("every request is served", False, f"{workload.__name__}: {error!r}")


def soak(site: Site, ledger: Ledger, seconds: float) -> list[Sample]:
    """Prints a row for each period. The first breach ends it."""
    site.start_missing()
    stop, latencies = threading.Event(), deque[float]()
    for workload in MIX:
        client = Client(site.ports[: len(site.members)], latencies)
        worker = threading.Thread(target=work, args=(workload, client, ledger, stop))
        worker.start()
        site.stack.callback(worker.join)
    site.stack.callback(stop.set)

    plan = deque(zip(UPSETS_AT, itertools.cycle(site.upsets), strict=False))
    began, samples = time.monotonic(), [resources.sample(site, 0, latencies)]
    print(resources.HEADING)
    for period in range(1, PERIODS + 1):
        first, upsets = len(samples) - 1, []
        while True:
            if plan and plan[0][0] * seconds <= samples[-1].second:
                site.inflict(upset := plan.popleft()[1])
                upsets.append(upset.value)
            time.sleep(1)
            samples.append(resources.sample(site, time.monotonic() - began, latencies))
            if ledger.breaches or samples[-1].second >= seconds * period / PERIODS:
                break
        print(resources.row(samples[first:], upsets), flush=True)
        if ledger.breaches:
            break
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: 20")
    parser.add_argument("--nodes", type=int, choices=(1, 3), default=1, help="default: 1")
    parser.add_argument("options", nargs="*", help="after --, more options for `leasehold serve`")
    arguments = parser.parse_args()

    program, ledger = servers.program("leasehold"), Ledger()
    with ExitStack() as stack:
        site = Site(stack, program, arguments.nodes, arguments.options)
        samples = soak(site, ledger, arguments.minutes * 60)
        if ledger.breaches:
            for log in sorted(site.directory.glob("*.log")):
                print(*log.read_text().splitlines()[-20:], "", sep="\n", file=sys.stderr)

    print()
    for invariant, count in sorted(ledger.checks.items()):
        print(f"checked {count:,} times: {invariant}")
    for breach in ledger.breaches:
        print(f"BROKEN: {breach}")
    trends = list(resources.trends(samples))
    for trend in trends:
        print(f"{'flat' if trend.is_flat() else 'GREW'}: {trend}")
    if not trends:
        print("NOT JUDGED: no processes lived long enough for growth to show")
    return 0 if trends and all(it.is_flat() for it in trends) and not ledger.breaches else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs the compatibility suites: all of them, or those named."""

import argparse
import sys
from collections.abc import Callable, Iterator

from compat import (
    client,
    dashboard,
    deployment,
    diagnosis,
    differential,
    failover,
    importing,
    keygen,
    libraries,
    manual,
    recipes,
    wire,
)

# A suite yields each check's name, and what went wrong or None.
SUITES: dict[str, Callable[[argparse.Namespace], Iterator[tuple[str, str | None]]]] = {
    "wire": lambda _: wire.check(),
    "differential": lambda options: differential.check(options.seeds),
    "recipes": lambda _: recipes.check(),
    "manual": lambda _: manual.check(),
    "deployment": lambda _: deployment.check(),
    "libraries": lambda _: libraries.check(),
    "client": lambda _: client.check(),
    "failover": lambda _: failover.check(),
    "diagnosis": lambda _: diagnosis.check(),
    "dashboard": lambda _: dashboard.check(),
    "importing": lambda _: importing.check(),
    "keygen": lambda _: keygen.check(),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="compat/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, default=20, help="for the differential suite")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")

    passed = failed = 0
    for suite in options.suites or SUITES:
        before = passed + failed
        for name, problem in SUITES[suite](options):
            if problem is None:
                passed += 1
            else:
                failed += 1
                print(f"FAILED {suite}: {name}\n{problem}", flush=True)
        print(f"{suite}: ran {passed + failed - before} checks", flush=True)
    print(f"compat: {passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())

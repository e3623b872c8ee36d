"""Runs the lock libraries on some of the servers, or in some of the languages."""

import argparse
import sys

from compat import libraries
from compat.libraries.drivers import DRIVERS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m compat.libraries", description=__doc__)
    parser.add_argument("--server", action="append", choices=["redis", "leasehold"])
    parser.add_argument("--language", action="append", choices=list(DRIVERS))
    parser.add_argument("--lint", action="store_true", help="lint the drivers instead")
    options = parser.parse_args()
    if options.lint:
        libraries.lint()
        return 0

    failed = False
    names, languages = options.server or ["redis", "leasehold"], options.language or list(DRIVERS)
    for name, problem in libraries.check(names, languages):
        print(f"ok {name}" if problem is None else f"FAILED {name}\n{problem}", flush=True)
        failed |= problem is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

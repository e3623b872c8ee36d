"""Runs every scenario on every library at once, each on a lock of its own."""

import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from compat.libraries.python.locks import LIBRARIES
from compat.libraries.python.scenarios import SCENARIOS


def main() -> int:
    with ThreadPoolExecutor(len(LIBRARIES) * len(SCENARIOS)) as pool:
        runs = {
            f"{library} {scenario}": pool.submit(run, partial(adapter, f"{library}-{scenario}"))
            for library, adapter in LIBRARIES.items()
            for scenario, run in SCENARIOS.items()
        }
        for subject, future in runs.items():
            if error := future.exception():
                traceback.print_exception(error)
            print(subject, f"failed {error!r}" if error else "ok", flush=True)
    return int(any(future.exception() for future in runs.values()))


if __name__ == "__main__":
    sys.exit(main())

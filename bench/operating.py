"""How long an operator's commands and the dashboard take, with many locks held and with few."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

from bench.loads import load
from bench.trial import PINNED, Row, Table, Trial
from compat import servers

COMMANDS = (
    "locks",
    "locks no-such:*",
    "why no-such-key",
    "backup file",
    "restore file",
    "import SOURCE",
)
PAGES = ("/metrics", "/api/overview", "/api/locks")


def micros(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1e6


def measure(locks: str, _: float) -> list[float]:
    http = f"127.0.0.1:{servers.free_port()}"
    with (
        servers.running("leasehold", durable=True, prefix=PINNED, options=["--http", http]) as ours,
        servers.running("leasehold", durable=True, prefix=PINNED) as empty,
        servers.running("redis", durable=False, prefix=PINNED) as source,
        servers.scratch() as directory,
    ):
        for server in (ours, source):
            load(server, "acquire", "-P", "32", "-n", locks)

        def run(command: str) -> None:
            words = command.replace("SOURCE", f"redis://127.0.0.1:{source.port}").split()
            server = empty if "SOURCE" in command else ours
            subprocess.run(
                [servers.program("leasehold"), *words],
                env={"LEASEHOLD_URL": f"redis://127.0.0.1:{server.port}"},
                cwd=directory,
                check=True,
                capture_output=True,
            )

        def fetch(page: str) -> None:
            request = Request(f"http://{http}{page}", headers={"X-Requested-With": "dashboard"})
            with build_opener(ProxyHandler({})).open(request) as response:
                response.read()

        commands = [micros(partial(run, command)) for command in COMMANDS]
        return commands + [micros(partial(fetch, page)) for page in PAGES]


ROWS = [
    Row(f"operator, `{name}` (µs)", None, lower_is_better=True)
    for name in (*(f"leasehold {command}" for command in COMMANDS), *PAGES)
]
TABLE = Table({"1000000": "1M locks", "1000": "1,000 locks"}, "To the few", [Trial(ROWS, measure)])

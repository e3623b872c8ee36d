"""Runs the programs in compat/examples against Leasehold, and against Redis to prove them."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from compat import servers, tools

EXAMPLES = tools.ROOT / "compat/examples"

BOTH = ("redis", "leasehold")
# Redis does not have the native commands.
NATIVE = ("leasehold",)


def programs() -> list[tuple[str, list[str], tuple[str, ...]]]:
    """Each example's directory, the command that runs it less the port, and its servers."""
    tools.debian("php-cli", "php-redis")
    go, python = tools.go(), str(tools.python() / "python")
    return [
        ("redis-cli", ["bash", "locks.sh"], BOTH),
        ("go", [go, "run", "."], BOTH),
        ("go", [go, "run", "./native"], NATIVE),
        ("php", ["php", "locks.php"], BOTH),
        ("php", ["php", "native.php"], NATIVE),
        ("python", [python, "pipeline.py"], BOTH),
        ("python", [python, "native.py"], NATIVE),
        ("python", [python, "fenced_table.py"], NATIVE),
    ]


def check() -> Iterator[tuple[str, str | None]]:
    environment = {**os.environ, "PATH": f"{tools.redis()}:{os.environ['PATH']}"}
    for directory, command, names in programs():
        example = Path(directory, command[-1])
        for name in names:
            with servers.running(name, durable=name == "leasehold") as server:
                done = subprocess.run(
                    [*command, str(server.port)],
                    cwd=EXAMPLES / directory,
                    env=environment,
                    capture_output=True,
                    text=True,
                    timeout=300,
                    check=False,
                )
            finished = done.returncode == 0 and done.stdout.endswith("all as expected\n")
            yield f"{example} on {name}", None if finished else done.stdout + done.stderr

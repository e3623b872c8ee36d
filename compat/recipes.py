"""Runs the programs in compat/examples against Leasehold, and against Redis to prove them."""

import os
import subprocess
from collections.abc import Iterator

from compat import servers, tools

EXAMPLES = tools.ROOT / "compat/examples"


def programs() -> dict[str, list[str]]:
    """Each example's directory and the command that runs it, less the port."""
    tools.debian("php-cli", "php-redis")
    return {
        "redis-cli": ["bash", "locks.sh"],
        "go": [tools.go(), "run", "."],
        "php": ["php", "locks.php"],
        "python": [str(tools.python() / "python"), "pipeline.py"],
    }


def check() -> Iterator[tuple[str, str | None]]:
    environment = {**os.environ, "PATH": f"{tools.redis()}:{os.environ['PATH']}"}
    for example, command in programs().items():
        for name in ("redis", "leasehold"):
            with servers.running(name, durable=name == "leasehold") as server:
                done = subprocess.run(
                    [*command, str(server.port)],
                    cwd=EXAMPLES / example,
                    env=environment,
                    capture_output=True,
                    text=True,
                    timeout=300,
                    check=False,
                )
            finished = done.returncode == 0 and done.stdout.endswith("all as expected\n")
            yield f"{example} on {name}", None if finished else done.stdout + done.stderr

"""Starts Leasehold, Redis or Valkey on a free loopback port, and stops it again."""

import functools
import socket
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from compat import tools
from compat.resp import Connection


@dataclass
class Server:
    name: str
    port: int
    process: subprocess.Popen[bytes]

    def processor_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) * 1024


@functools.cache
def program(name: str) -> Path:
    if name == "leasehold":
        return tools.leasehold()
    if name == "redis-7.0":
        return tools.redis("7.0") / "redis-server"
    return (tools.redis() if name == "redis" else tools.valkey()) / f"{name}-server"


# The sockets that keep the latest ports from being given to anything else.
RESERVED: deque[socket.socket] = deque()


def free_port() -> int:
    """It stays bound, though not listened on, so a server can take it but nothing else will."""
    if len(RESERVED) == 128:
        RESERVED.popleft().close()
    RESERVED.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port: int = holder.getsockname()[1]
    return port


def scratch() -> tempfile.TemporaryDirectory[str]:
    """A directory on the same disk as the build, since /tmp may not sync at all."""
    tools.TOOLS.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=tools.TOOLS)


@contextmanager
def running(
    name: str,
    *,
    durable: bool,
    prefix: Sequence[str] = (),
    options: Sequence[str] = (),
    directory: str | None = None,
) -> Iterator[Server]:
    """Yields a server that answers. `prefix` is a command to run it under, such as taskset."""
    with scratch() as fresh:
        port, data = free_port(), directory or fresh
        command = [*prefix, str(program(name))]
        if name == "leasehold":
            command += ["serve", *(["--dir", data] if durable else ["--memory"])]
        else:
            command += ["--dir", data, "--save", ""]
            command += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        command += ["--bind", "127.0.0.1", "--port", str(port), *options]
        with started(name, command, port) as server:
            yield server


@contextmanager
def started(name: str, command: Sequence[str], port: int) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            if not answers_within(port, 60, process):
                raise RuntimeError(f"{name} did not start:\n{Path(log.name).read_text()}")
            yield Server(name, port, process)
        finally:
            # SIGTERM, so that Redis also stops any child that it has forked.
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def answers_within(port: int, seconds: float, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        try:
            with closing(Connection(port)) as connection:
                reply = connection.call("DBSIZE")
                # A Sentinel does not know the command.
                if reply.kind == ":" or reply.text.startswith((b"NOAUTH", b"ERR unknown command")):
                    return True
        except ConnectionError:
            pass
        time.sleep(0.002)
    return False

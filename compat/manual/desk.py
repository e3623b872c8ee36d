"""Where a reader types: a scratch directory, with free loopback ports for the docs' addresses."""

import os
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from compat import servers, tools
from compat.resp import Connection
from compat.topologies import wait_until

HERE = "127.0.0.1"
IP = r"\b\d+\.\d+\.\d+\.\d+\b"
# The host of a URL with its port if it has one, or any other IP address with a port.
ADDRESS = re.compile(rf"(://(?:[^\s@/]*@)?)([\w.-]+)(?::(\d+))?|({IP}):(\d+)")
PORT = re.compile(r"(--port |--http |^port = )(\d+)(?![.\d])", re.MULTILINE)
SYSTEM_PATH = re.compile(r"(?<![\w./])/(?=var/|etc/|run/|data\b)")

# What differs from one run to the next: dates, addresses, times and estimates.
VARYING = re.compile(
    rf"\d+-\d+-\d+T[\d:.]+Z|{IP}:\d+|(?<![\w.])(?:[\d.]+ ?(?:ms|s|m|h|minutes|bits)\b ?)+"
    r'|"(?:fence|age|ttl|waited)":\d+|\d+ commands|(?<=Redis 8\.8\.)\d+'
)


class Mismatch(Exception):
    """The docs say one thing, and the product does another."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"wanted:\n{wanted}\nfound:\n{found}")


def expect_in(found: str, wanted: str) -> None:
    if wanted not in found:
        raise Mismatch(f"{wanted!r} is not in:\n{found}")


def expect_alike(found: str, shown: str) -> None:
    """Compares output with a transcript, but for what varies and for the width of columns."""

    def words(text: str) -> list[list[str]]:
        return [VARYING.sub(" _ ", line).split() for line in text.strip().splitlines()]

    if words(found) != words(shown):
        expect(found, shown)


def commands(script: str) -> list[str]:
    return script.replace("\\\n", "").strip().splitlines()


def exchanges(transcript: str) -> list[tuple[str, str]]:
    """Each command of a console block, and the output that is shown for it."""
    before, *parts = re.split(r"^\$ (.*)\n", transcript, flags=re.MULTILINE)
    expect(before, "")
    return list(zip(parts[::2], parts[1::2], strict=True))


class Job(NamedTuple):
    process: subprocess.Popen[bytes]
    log: Path

    def finish(self, status: int = 0) -> str:
        if (found := self.process.wait(60)) != status:
            raise Mismatch(f"{self.process.args!r} exited with {found}:\n{self.log.read_text()}")
        return self.log.read_text()

    def interrupt(self, status: int = 0) -> str:
        self.process.send_signal(signal.SIGINT)
        return self.finish(status)

    def stop(self) -> None:
        # Not KILL, so that `cluster local` stops its nodes.
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
            self.process.kill()
            self.process.wait()


class Desk:
    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.path = Path(stack.enter_context(servers.scratch()))
        self.ports: dict[tuple[str, int], int] = defaultdict(servers.free_port)
        # The docs' name for the host that the reader is on.
        self.host = HERE
        self.variables: dict[str, str] = {}
        self.jobs = 0

    def port(self, number: int = 6379, host: str = HERE) -> int:
        """The free port that stands for one in the docs."""
        return self.ports[self.host if host == HERE else host, number]

    def localise(self, text: str) -> str:
        """Points every address at a port of this desk's, and every system path into it."""

        def address(found: re.Match[str]) -> str:
            port = self.port(int(found[3] or found[5] or 6379), found[2] or found[4])
            return f"{found[1] or ''}{HERE}:{port}"

        text = re.sub(IP, HERE, ADDRESS.sub(address, text))
        # These take no port from the environment.
        text = re.sub(r"(leasehold bench)(?!.*--port)", r"\1 --port 6379", text)
        text = PORT.sub(lambda found: f"{found[1]}{self.port(int(found[2]))}", text)
        text = re.sub(r"(cluster local)( --port \d+)?", r"\1 --port 0", text)
        text = text.replace("redis-cli", f"redis-cli -p {self.port()} --no-raw")
        return SYSTEM_PATH.sub(f"{self.path}/", text)

    def write(self, name: str, text: str) -> None:
        path = self.path / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o700)

    def spawn(self, script: str, typed: str = "") -> Job:
        programs = f"{servers.program('leasehold').parent}:{tools.redis()}:{os.environ['PATH']}"
        variables = {
            "PATH": programs,
            "HOME": str(self.path),
            "TMPDIR": str(self.path),
            "LEASEHOLD_PORT": str(self.port()),
            "LEASEHOLD_URL": f"redis://{HERE}:{self.port()}",
            **self.variables,
        }
        self.jobs += 1
        keyboard, log = self.path / f"{self.jobs}.in", self.path / f"{self.jobs}.out"
        keyboard.write_text(typed)
        with keyboard.open() as source, log.open("w") as sink:
            process = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", self.localise(script)],
                cwd=self.path,
                env={name: value for name, value in variables.items() if value},
                stdin=source,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        self.stack.callback((job := Job(process, log)).stop)
        return job

    def run(self, script: str, typed: str = "", status: int = 0) -> str:
        return self.spawn(script, typed).finish(status)

    def start(self, command: str = "leasehold serve", until: str = "listening on") -> Job:
        """Leaves a command running, as in another terminal, once it has printed `until`."""
        job = self.spawn(f"exec {command}")
        wait_until(
            f"{command} printed {until!r}",
            lambda: job.process.poll() is not None or until in job.log.read_text(),
        )
        expect_in(job.log.read_text(), until)
        return job

    def replay(self, transcript: str, status: int = 0) -> None:
        for command, shown in exchanges(transcript):
            expect_alike(self.run(command, status=status), shown)

    def fetch(self, url: str) -> str:
        with closing(urlopen(self.localise(url), timeout=60)) as response:
            return str(response.read().decode())

    def connect(self, host: str = HERE, name: str = "") -> Connection:
        connection = self.stack.enter_context(closing(Connection(self.port(host=host))))
        if name:
            connection.call("CLIENT", "SETNAME", name)
        return connection


@contextmanager
def clean_desk() -> Iterator[Desk]:
    with ExitStack() as stack:
        yield Desk(stack)

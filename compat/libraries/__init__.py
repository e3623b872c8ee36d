"""Drives unmodified lock libraries against Leasehold, and against Redis to prove the scenarios.

Each language has a driver, which runs five scenarios on each of its libraries:

    contention     workers increment a counter that loses updates unless the lock excludes them
    renewal        a renewed lock outlives its first lease
    non-owner      an owner whose lease ran out cannot release its successor's lock
    expiry         an unreleased lock becomes free, and not before its lease is over
    blocking-wait  a waiter stays out until the release, and gets in soon after it

A driver finds the server's TLS port, its password and the CA certificate in LOCK_PORT,
LOCK_PASSWORD and LOCK_CA. It prints one line for each library and scenario, in any order:

    LIBRARY SCENARIO ok
    LIBRARY SCENARIO n/a REASON
    LIBRARY SCENARIO failed REASON

`leasehold doctor` watches meanwhile, and must find what the scenarios do wrong and nothing else.
"""

import os
import secrets
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from compat import diagnosis, servers, tools
from compat.libraries import certificates, pauses, report
from compat.libraries.drivers import DRIVERS
from compat.resp import Connection

# Far longer than the waits inside a driver, which fail with a better message.
DRIVER_SECONDS = 180
# A pause this long in a renewal's request, and another in its reply, can lapse a 3 s lease on any
# server. Only a failed run that had one is repeated.
PAUSE_SECONDS = 1
TRIES = 3


def check(
    names: Sequence[str] = ("redis", "leasehold"), languages: Sequence[str] = tuple(DRIVERS)
) -> Iterator[tuple[str, str | None]]:
    """Runs the driver of each language on a fresh instance of each named server."""
    with servers.scratch() as directory:
        tls = certificates.issue(Path(directory))
        for language in languages:
            command = DRIVERS[language].build()
            for name in names:
                for tries_left in reversed(range(TRIES)):
                    checks, pause = play(name, language, command, tls)
                    failed = [subject for subject, problem in checks if problem is not None]
                    if not failed:
                        break
                    print(f"{language} on {name}: the longest pause was {pause:.1f} s", flush=True)
                    if pause < PAUSE_SECONDS or not tries_left:
                        break
                    print(f"that can lapse a lease, so these run again: {failed}", flush=True)
                yield from checks


def play(
    name: str, language: str, command: list[str], tls: certificates.Files
) -> tuple[list[tuple[str, str | None]], float]:
    """Returns the checks on one run of a driver, and the longest pause during it."""
    port, password = servers.free_port(), secrets.token_hex(16)
    options = secure_options(name, port, password, tls)
    settings = {"LOCK_PORT": str(port), "LOCK_PASSWORD": password, "LOCK_CA": tls.ca}
    with servers.running(name, durable=name == "leasehold", options=options) as server:
        checks = [(f"{language} needs the password", unprotected(server))]
        with diagnosis.Doctor(server.port, password) as doctor:
            with pauses.Probe(server.port, password) as probe:
                done = run(command, settings)
            problem = diagnosis.judge_libraries(language, doctor.finish())
    checks.append((f"{language} is diagnosed rightly", problem))
    checks += report.judge(language, DRIVERS[language].libraries, done)
    return [(f"{subject} on {name}", it) for subject, it in checks], probe.longest_seconds


def lint() -> None:
    """Raises CalledProcessError if a linter objects to the Java, Go, JavaScript or PHP driver."""
    for driver in DRIVERS.values():
        if driver.lint:
            driver.lint()


def secure_options(name: str, port: int, password: str, tls: certificates.Files) -> list[str]:
    if name == "leasehold":
        options = ["--tls-cert", tls.certificate, "--tls-key", tls.key, "--password", password]
    else:
        options = ["--tls-cert-file", tls.certificate, "--tls-key-file", tls.key]
        options += ["--tls-auth-clients", "no", "--requirepass", password]
    return ["--tls-port", str(port), *options]


def unprotected(server: servers.Server) -> str | None:
    """The drivers show that AUTH works only if the server would refuse them without it."""
    with closing(Connection(server.port)) as connection:
        reply = connection.call("DBSIZE")
    return None if reply.text.startswith(b"NOAUTH") else f"DBSIZE without AUTH gave {reply!r}"


def run(command: list[str], settings: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """Runs a driver in a process group of its own, so that no child of it is left behind."""
    with subprocess.Popen(
        command,
        cwd=tools.ROOT,
        env={**os.environ, **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=DRIVER_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()
            errors += f"\nkilled after {DRIVER_SECONDS} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)

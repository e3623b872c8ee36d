"""Runs `leasehold doctor` against live Redis, Valkey and Leasehold."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Self

from compat import servers
from compat.resp import Connection

Report = dict[str, Any]
# A problem, and the key pattern or the setting that has it.
Findings = set[tuple[str, str]]

SETTINGS_PROBLEMS = {"not-durable", "evictable", "async-replication"}

# In the non-owner scenario a holder releases after its lease has passed to another. That is found
# for each library that keeps its token in a string and sends the release. ShedLock without
# safeUpdate checks no token at all.
IN_LIBRARIES: dict[str, Findings] = {
    "java": {
        ("late-release", "job-lock:default:shedlock-safe-update-non-owner"),
        ("late-release", "spring:spring-pub-sub-lock-non-owner"),
        ("late-release", "spring:spring-spin-lock-non-owner"),
        ("unchecked-release", "job-lock:default:shedlock-contention"),
        ("unchecked-release", "job-lock:default:shedlock-renewal"),
        ("unchecked-renewal", "job-lock:default:shedlock-renewal"),
    },
    "go": {("late-release", "redislock-non-owner"), ("late-release", "redsync-non-owner")},
    "python": {
        ("late-release", "lock:python-redis-lock-non-owner"),
        ("late-release", "redis-py-non-owner"),
    },
    "node": {
        ("late-release", "mutex:redis-semaphore-mutex-non-owner"),
        ("late-release", "redlock-non-owner"),
    },
    "php": set(),
}

# The rules have their own tests. This has what a server's MONITOR might show in its own way:
# transactions, scripts and escapes. Each line is a client's number and a command.
FAULTY_TRAFFIC: list[tuple[int, list[str | bytes]]] = [
    (0, ["SETNX", "steps-lock:1", "token-one"]),
    (0, ["EXPIRE", "steps-lock:1", "600"]),
    (1, ["MULTI"]),
    (1, ["SETNX", "steps-lock:1", "token-two"]),
    (1, ["EXPIRE", "steps-lock:1", "600"]),
    (1, ["EXEC"]),
    (0, ["SET", b'lock\xff"\n:1', "token-one", "NX", "EX", "600"]),
    (0, ["EVAL", "return redis.call('del', KEYS[1])", "1", b'lock\xff"\n:1']),
    (0, ["SET", "watched-lock:1", "token-one", "NX", "EX", "600"]),
    (0, ["WATCH", "watched-lock:1"]),
    (0, ["GET", "watched-lock:1"]),
    (0, ["MULTI"]),
    (0, ["DEL", "watched-lock:1"]),
    (0, ["EXEC"]),
]
IN_FAULTY_TRAFFIC: Findings = {
    ("two-step-expiry", "steps-lock:*"),
    ("loser-extends", "steps-lock:*"),
    ("unchecked-release", 'lock\\xff"\\n:*'),
}


class Doctor:
    """A `leasehold doctor` process, which is watching by the time this is made."""

    def __init__(self, port: int, password: str = "") -> None:
        url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{port}"
        self.process = subprocess.Popen(
            [servers.program("leasehold"), "doctor", "--json", "--for", "1h"],
            env={**os.environ, "LEASEHOLD_URL": url},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.process.stderr
        self.greeting = self.process.stderr.readline()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()

    def finish(self) -> Report:
        self.process.send_signal(signal.SIGINT)
        output, errors = self.process.communicate(timeout=60)
        if self.process.returncode not in (0, 3):
            raise RuntimeError(f"the doctor failed: {self.greeting}{errors}")
        report: Report = json.loads(output)
        return report


def findings(report: Report) -> Findings:
    return {(finding["problem"], finding["subject"]) for finding in report["findings"]}


def difference(found: Findings, expected: Findings) -> str | None:
    if found == expected:
        return None
    return f"unexpected: {sorted(found - expected)}\nmissing: {sorted(expected - found)}"


def judge_libraries(language: str, report: Report) -> str | None:
    """Holds the report on a driver's traffic against what its scenarios really do wrong."""
    if not report["attempts"]:
        return "the doctor saw no attempt to take a lock"
    in_traffic = {it for it in findings(report) if it[0] not in SETTINGS_PROBLEMS}
    return difference(in_traffic, IN_LIBRARIES[language])


def check() -> Iterator[tuple[str, str | None]]:
    for name in ("redis", "valkey", "leasehold"):
        with servers.running(name, durable=True) as server:
            yield f"faulty traffic on {name}", difference(faulty(server), IN_FAULTY_TRAFFIC)
            if name != "leasehold":
                yield from check_settings(server)


def faulty(server: servers.Server) -> Findings:
    with (
        Doctor(server.port) as doctor,
        closing(Connection(server.port)) as first,
        closing(Connection(server.port)) as second,
    ):
        for client, command in FAULTY_TRAFFIC:
            (first, second)[client].call(*command)
        return findings(doctor.finish())


def check_settings(server: servers.Server) -> Iterator[tuple[str, str | None]]:
    """Makes a safe server less safe, one setting at a time."""

    def examine() -> Report:
        with Doctor(server.port) as doctor:
            return doctor.finish()

    lazy, off = ("not-durable", "appendfsync everysec"), ("not-durable", "appendonly no")
    evicts = ("evictable", "maxmemory-policy volatile-ttl")
    steps: list[tuple[str, str, Findings]] = [
        ("maxmemory-policy", "volatile-ttl", set()),
        ("maxmemory", "1gb", {evicts}),
        ("appendfsync", "everysec", {evicts, lazy}),
        ("appendonly", "no", {evicts, off}),
    ]
    with closing(Connection(server.port)) as admin:
        for setting, value, expected in steps:
            admin.call("CONFIG", "SET", setting, value)
            yield f"{setting} {value} on {server.name}", difference(findings(examine()), expected)

        primary = ["--replicaof", "127.0.0.1", str(server.port)]
        with servers.running(server.name, durable=False, options=primary):
            deadline = time.monotonic() + 60
            while b"connected_slaves:1" not in admin.call("INFO", "replication").text:
                assert time.monotonic() < deadline, "the replica never connected"
                time.sleep(0.02)
            expected = {evicts, off, ("async-replication", "1 replica")}
            yield f"a replica of {server.name}", difference(findings(examine()), expected)

        admin.call("CONFIG", "SET", "appendonly", "yes")
        admin.call("ACL", "SETUSER", "default", "-config")
        unchecked = examine()["unchecked"]
        is_told = any("appendfsync" in line for line in unchecked)
        yield f"hidden settings on {server.name}", None if is_told else f"it said {unchecked}"

"""Runs the Rust client's conformance suite on each kind of Redis, and `leasehold run` through
Sentinel failovers, the move of a cluster slot and full memory."""

import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from compat import servers, tools, topologies
from compat.servers import Server
from compat.topologies import PASSWORD, call, wait_until

Check = tuple[str, str | None]

KEY = "held"


@functools.cache
def suite() -> str:
    return tools.cargo_executable("test", "conformance")


def urls(nodes: Iterable[Server], login: str = "", query: str = "") -> str:
    return ",".join(f"redis://{login}127.0.0.1:{node.port}{query}" for node in nodes)


def conformance(name: str, url: str, backend: str) -> Iterator[Check]:
    # Discovery would lead a client around the relay that makes the faults.
    modules = ["locks::", "records::", *(["crowds::", "faults::"] if backend == "Redis" else [])]
    environment = {**os.environ, "LEASEHOLD_TEST_URL": url, "LEASEHOLD_TEST_BACKEND": backend}
    command = [suite(), "--test-threads", "12", *modules]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    results = re.findall(r"^test (\S+) \.\.\. (\w+)", done.stdout, re.MULTILINE)
    for test, result in results:
        yield f"{test} on {name}", None if result == "ok" else result
    ran_all = all(any(test.startswith(module) for test, _ in results) for module in modules)
    is_sound = ran_all and done.returncode == 0
    yield f"the suite on {name}", None if is_sound else done.stdout + done.stderr


def wrapper(url: str, *words: str) -> list[str]:
    return [str(servers.program("leasehold")), "run", "--url", url, *words]


def exits_with(status: int, saying: str, url: str) -> str | None:
    command = wrapper(url, KEY, "--", "true")
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    is_right = done.returncode == status and saying in done.stderr
    return None if is_right else f"status {done.returncode}: {done.stderr}"


@contextmanager
def holding(url: str, *options: str) -> Iterator[subprocess.Popen[bytes]]:
    command = wrapper(url, *options, KEY, "--", "cat")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdin and job.stdout
        os.write(job.stdin.fileno(), b"\n")
        job.stdout.readline()
        yield job


def holds_through(url: str, ttl: str, upset: Callable[[], None], heir: Server) -> str | None:
    """Holds a lock while `upset` moves it to `heir`, where it must be renewed and released."""
    with holding(url, "--ttl", ttl) as job:
        upset()
        wait_until("the lock moved", lambda: call(heir, "EXISTS", KEY).text == b"1")
        deadline = call(heir, "PEXPIRETIME", KEY)
        wait_until("it was renewed or lost", lambda: call(heir, "PEXPIRETIME", KEY) != deadline)
        problem = exits_with(75, "is busy", url)
    if job.returncode != 0 or call(heir, "EXISTS", KEY).text != b"0":
        return f"the holder exited with {job.returncode}, or left the lock behind"
    return problem


def on_sentinel() -> Iterator[Check]:
    with topologies.sentinel_group() as (primary, replica, sentinels):
        login = f":{PASSWORD}@"
        url = urls(sentinels, login, "?master=main")
        yield from conformance("Sentinel", url, "RedisSentinel")
        yield "a wrong name", exits_with(2, "no primary named", urls(sentinels, "", "?master=x"))
        yield (
            "the only group is found without its name",
            exits_with(77, "needs a password", urls(sentinels)),
        )
        yield "unrelated servers", exits_with(2, "standalone", urls([primary, replica], login))

        def fail_over() -> None:
            wait_until("it was replicated", lambda: call(replica, "EXISTS", KEY).text == b"1")
            primary.process.kill()
            sentinels[0].process.kill()
            wait_until("a promotion", lambda: call(replica, "ROLE").items[0].text == b"master")

        yield "a lock through a Sentinel failover", holds_through(url, "24s", fail_over, replica)


def on_planned_failover() -> Iterator[Check]:
    with topologies.sentinel_group() as (_, replica, sentinels):

        def fail_over() -> None:
            wait_until("it was replicated", lambda: call(replica, "EXISTS", KEY).text == b"1")
            order = functools.partial(call, sentinels[0], "SENTINEL", "FAILOVER", "main")
            wait_until("a failover began", lambda: order().text == b"OK")
            wait_until("a promotion", lambda: call(replica, "ROLE").items[0].text == b"master")

        # The old primary takes renewals for longer than this ttl. The Sentinel that the holder
        # asks is not the one that was given the order.
        url = urls(reversed(sentinels), f":{PASSWORD}@", "?master=main")
        yield "a lock through a planned failover", holds_through(url, "6s", fail_over, replica)


def on_full_memory() -> Iterator[Check]:
    with servers.running("redis", durable=False) as server:
        fill = functools.partial(call, server, "CONFIG", "SET", "maxmemory")
        with holding(urls([server]), "--ttl", "3s", "--limit", "2") as job:
            fill(1)
            deadline = call(server, "PEXPIRETIME", KEY)
            wait_until("a renewal or a loss", lambda: call(server, "PEXPIRETIME", KEY) != deadline)
        yield "a permit on a full server", None if job.returncode == 0 else "it was lost"


def release_problem(name: str, command: str, rules: str = "") -> str | None:
    with servers.running(name, durable=False) as server:
        call(server, "ACL", "SETUSER", "default", *rules.split())
        subprocess.run(wrapper(urls([server]), KEY, "--", "true"), check=True, timeout=60)
        statistics = call(server, "INFO", "commandstats").text.decode()
        is_right = f"cmdstat_{command}:calls=1," in statistics
        return None if is_right and call(server, "EXISTS", KEY).text == b"0" else statistics


def releases() -> Iterator[Check]:
    yield "Redis 8 releases without a script", release_problem("redis", "delex")
    yield "Valkey releases without a script", release_problem("valkey", "delifeq")
    yield "Redis 7 releases by script", release_problem("redis-7.0", "del")
    yield "a user without DELEX releases by script", release_problem("redis", "del", "-delex")


def on_cluster() -> Iterator[Check]:
    with topologies.cluster() as nodes:
        yield from conformance("Redis Cluster", urls(nodes), "RedisCluster")
        slot = int(call(nodes[0], "CLUSTER", "KEYSLOT", KEY).text)
        source = next(node for node in nodes if call(node, "EXISTS", KEY).kind == ":")
        target = next(node for node in nodes if node is not source)
        move = functools.partial(topologies.move_slot, slot, source, target)
        yield "a lock through the move of its slot", holds_through(urls(nodes), "4s", move, target)


def check() -> Iterator[Check]:
    for name in ("redis-7.0", "redis", "valkey"):
        with servers.running(name, durable=False) as server:
            yield from conformance(name, urls([server]), "Redis")
    yield from releases()
    yield from on_sentinel()
    yield from on_planned_failover()
    yield from on_full_memory()
    yield from on_cluster()

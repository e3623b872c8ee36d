"""A Sentinel group and a Redis Cluster, on loopback."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from compat import servers
from compat.resp import Connection, Reply
from compat.servers import Server

# Of a Sentinel group's data nodes. Its Sentinels have none, as is common.
PASSWORD = "group-password"
SLOTS = 16384


def call(server: Server, *words: object) -> Reply:
    with closing(Connection(server.port)) as connection:
        connection.call("AUTH", PASSWORD)
        return connection.call(*(word if isinstance(word, bytes) else str(word) for word in words))


def wait_until(what: str, is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        # A server that changes its role closes its connections.
        with suppress(ConnectionError):
            if is_so():
                return
        time.sleep(0.02)
    raise RuntimeError(f"it never happened that {what}")


@contextmanager
def sentinel_group() -> Iterator[tuple[Server, Server, list[Server]]]:
    """Yields a primary, its replica, and three Sentinels that know the primary as `main`."""
    with ExitStack() as stack:

        def data_node(*options: str) -> Server:
            options += ("--requirepass", PASSWORD, "--masterauth", PASSWORD)
            options += ("--repl-diskless-sync-delay", "0")
            return stack.enter_context(servers.running("redis", durable=False, options=options))

        def sentinel() -> Server:
            directory, port = stack.enter_context(servers.scratch()), servers.free_port()
            config = Path(directory, "sentinel.conf")
            config.write_text(
                f"bind 127.0.0.1\nport {port}\ndir {directory}\n"
                f"sentinel monitor main 127.0.0.1 {primary.port} 2\n"
                f"sentinel auth-pass main {PASSWORD}\n"
                "sentinel down-after-milliseconds main 1000\n"
                "sentinel failover-timeout main 2000\n"
            )
            command = [str(servers.program("redis")), str(config), "--sentinel"]
            return stack.enter_context(servers.started("sentinel", command, port))

        def knows_the_others(one: Server) -> bool:
            return b"slaves=1,sentinels=3" in call(one, "INFO", "sentinel").text

        primary = data_node()
        replica = data_node("--replicaof", "127.0.0.1", str(primary.port))
        wait_until("the replica synced", lambda: b"state=online" in call(primary, "INFO").text)
        sentinels = [sentinel() for _ in range(3)]
        wait_until("the Sentinels met", lambda: all(map(knows_the_others, sentinels)))
        yield primary, replica, sentinels


@contextmanager
def cluster() -> Iterator[list[Server]]:
    """Yields three primaries, with a third of the slots each."""
    with ExitStack() as stack:
        nodes, buses = [], []
        for third in range(3):
            buses.append(servers.free_port())
            options = ["--cluster-enabled", "yes", "--cluster-port", str(buses[-1])]
            node = stack.enter_context(servers.running("redis", durable=False, options=options))
            nodes.append(node)
            call(node, "CLUSTER", "SET-CONFIG-EPOCH", third + 1)
            first, last = SLOTS * third // 3, SLOTS * (third + 1) // 3 - 1
            call(node, "CLUSTER", "ADDSLOTSRANGE", first, last)
            call(node, "CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])

        def is_ready(node: Server) -> bool:
            return b"cluster_state:ok" in call(node, "CLUSTER", "INFO").text

        wait_until("the cluster formed", lambda: all(map(is_ready, nodes)))
        yield nodes


def move_slot(slot: int, source: Server, target: Server) -> None:
    source_id, target_id = (call(node, "CLUSTER", "MYID").text for node in (source, target))
    call(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    call(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    keys = [key.text for key in call(source, "CLUSTER", "GETKEYSINSLOT", slot, 1000).items]
    call(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "KEYS", *keys)
    for node in (target, source):
        call(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)

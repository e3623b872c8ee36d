"""redis-py's Lock through a failover. compat/failover.py describes the exchange."""

import os
import sys
import threading
import time
from typing import Any

from redis import RedisError
from redis.cluster import ClusterNode, RedisCluster
from redis.exceptions import RedisClusterException
from redis.sentinel import Sentinel


def connect() -> Any:
    addresses = (address.split(":") for address in os.environ["LOCK_NODES"].split(","))
    nodes, password = [(host, int(port)) for host, port in addresses], os.environ["LOCK_PASSWORD"]
    if os.environ["LOCK_MODE"] == "cluster":
        seeds = [ClusterNode(*node) for node in nodes]  # type: ignore[no-untyped-call]
        return RedisCluster(startup_nodes=seeds, password=password)
    sentinel = Sentinel(nodes, sentinel_kwargs={"password": password}, password=password)
    return sentinel.master_for("leasehold")


def contend(client: Any, worker: int) -> None:
    def say(event: str) -> None:
        os.write(sys.stdout.fileno(), f"{event} {worker}\n".encode())

    while True:
        lock = client.lock(os.environ["LOCK_NAME"], timeout=int(os.environ["LOCK_MILLIS"]) / 1000)
        try:
            if lock.acquire(blocking=False):
                say("held")
                if not sys.stdin.readline():
                    os._exit(0)
                lock.release()
            else:
                say("refused")
        except (RedisError, RedisClusterException) as error:
            print(repr(error), file=sys.stderr)
            say("error")
        time.sleep(0.05)


if __name__ == "__main__":
    shared = connect()
    for number in range(3):
        threading.Thread(target=contend, args=(shared, number)).start()

"""Checks `leasehold import` from live Redis and Valkey."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from compat import servers
from compat.resp import Connection

Checks = Iterator[tuple[str, str | None]]

# Collections on both sides of the size where the import goes over to pieces.
FILL = """
for _, count in ipairs({3, 1000, 1001, 5000}) do
  for i = 1, count do
    redis.call('HSET', 'hash:' .. count, i, 'v\\0\\255' .. i)
    redis.call('RPUSH', 'list:' .. count, i % 7)
    redis.call('SADD', 'set:' .. count, i)
    redis.call('ZADD', 'zset:' .. count, i / 3, i)
  end
  redis.call('ZADD', 'zset:' .. count, '-inf', 'low', '1e308', 'high')
  redis.call('PEXPIRE', 'hash:' .. count, 600000)
  redis.call('PEXPIRE', 'zset:' .. count, 9000000000)
end
for i = 1, 1200 do redis.call('SET', 'lock:\\255\\r\\n' .. i, i, 'PX', 600000 + i) end
for i = 1, 20 do redis.call('RPUSH', 'wide', string.rep('x', 200000) .. i) end
redis.call('SET', 'long', string.rep('y', 3000000))
redis.call('SELECT', 9)
redis.call('SET', 'elsewhere', '')
"""

UNSUPPORTED = """
redis.call('XADD', 'stream', '*', 'a', 'b')
for _, count in ipairs({2, 3000}) do
  for i = 1, count do redis.call('HSET', 'fields:' .. count, i, i) end
  redis.call('HEXPIRE', 'fields:' .. count, 600, 'FIELDS', 1, count)
end
redis.call('SET', 'secret', 'x')
redis.call('SELECT', 16)
redis.call('SET', 'far', 'x')
"""

DOCUMENTED_RULES = ["~leasehold:import:*", "+@read", "+@connection", "+@transaction", "+info"]


class Side:
    def __init__(self, port: int, connection: Connection) -> None:
        self.url = f"redis://127.0.0.1:{port}"
        self.call = connection.call

    def must(self, *command: str) -> None:
        if (reply := self.call(*command)).kind == "-":
            raise RuntimeError(f"{command[0]}: {reply}")

    def texts(self, *command: str | bytes) -> list[bytes]:
        return [item.text for item in self.call(*command).items]

    def value(self, key: bytes) -> object:
        match self.call("TYPE", key).text:
            case b"string":
                return self.call("GET", key).text
            case b"list":
                return self.texts("LRANGE", key, "0", "-1")
            case b"set":
                return set(self.texts("SMEMBERS", key))
            case b"hash":
                words = self.texts("HGETALL", key)
                return dict(zip(words[::2], words[1::2], strict=True))
        words = self.texts("ZRANGE", key, "0", "-1", "WITHSCORES")
        return list(zip(words[::2], map(float, words[1::2]), strict=True))


@contextmanager
def side(name: str, *options: str) -> Iterator[Side]:
    with ExitStack() as stack:
        server = stack.enter_context(
            servers.running(name, durable=name == "leasehold", options=options)
        )
        yield Side(server.port, stack.enter_context(closing(Connection(server.port))))


def expect(source: str, destination: Side, status: int, *parts: str) -> str | None:
    command = [str(servers.program("leasehold")), "import", source, "--url", destination.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    said = done.stdout + done.stderr
    as_expected = done.returncode == status and all(part in said for part in parts)
    return None if as_expected else f"status {done.returncode}:\n{said}"


def difference(source: Side, destination: Side) -> str | None:
    for database in ("9", "0"):
        for each in (source, destination):
            each.must("SELECT", database)
        keys = set(source.texts("KEYS", "*"))
        if odd := keys ^ set(destination.texts("KEYS", "*")):
            return f"on one side only: {sorted(odd)[:5]}"
        for key in keys:
            if source.value(key) != destination.value(key):
                return f"{key!r} differs"
            copy, original = (int(it.call("PTTL", key).text) for it in (destination, source))
            if not original <= copy <= (-1 if original == -1 else original + 60_000):
                return f"{key!r} has {original} ms left, and its copy {copy}"
    return None


def copies(name: str) -> Checks:
    with side(name, "--databases", "17") as source:
        source.must("EVAL", FILL, "0")
        for query in ("", "?protocol=resp3"):
            with side("leasehold") as destination:
                problem = expect(source.url + query, destination, 0, "Copied 1219 keys")
                yield f"{name}{query}: every type", problem or difference(source, destination)

        source.must("FLUSHALL")
        source.must("EVAL", UNSUPPORTED, "0")
        source.must("ACL", "SETUSER", "reader", "on", ">pw", "~stream", "~f*", *DOCUMENTED_RULES)
        with side("leasehold") as destination:
            reasons = [
                "1 key: unsupported type stream",
                "2 keys: a hash whose fields have their own TTLs",
                "1 key: the destination has no such database",
                "1 key: an ACL forbids it",
            ]
            problem = expect(source.url.replace("//", "//reader:pw@"), destination, 3, *reasons)
            left = destination.texts("KEYS", "*")
            yield f"{name}: what is skipped", problem or (f"copied {left}" if left else None)


def refusals(name: str) -> Checks:
    with side("leasehold") as destination, side(name) as primary:
        cluster = ["--cluster-enabled", "yes", "--cluster-port", str(servers.free_port())]
        replica = ["--replicaof", "127.0.0.1", primary.url.rsplit(":", 1)[1]]
        for options, cause in ((cluster, "Redis Cluster"), (replica, "is a replica")):
            with side(name, *options) as source:
                yield f"{name}: {cause}", expect(source.url, destination, 1, cause)
            # Or the primary would wait for it while stopping.
            primary.must("CLIENT", "KILL", "TYPE", "replica")


def check() -> Checks:
    for name in ("redis", "valkey"):
        yield from copies(name)
        yield from refusals(name)

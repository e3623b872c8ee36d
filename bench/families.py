"""The other kinds of command, at one size and at ten times that."""

from bench.loads import SERVERS, SHAPES, processor_rate
from bench.trial import PINNED, Row, Table, Trial
from compat import servers

# Each command, and the one that makes its data.
FAMILIES = {
    "INCR key:N": "",
    "HINCRBY key:N owner 1": "",
    "HSET key N value": "",
    "LPUSH key:N N": "",
    "LPUSH key N": "",
    "LMOVE key key LEFT RIGHT": "LPUSH key N",
    "LRANGE key 0 19": "LPUSH key N",
    "LRANGE key:N 0 19": "LPUSH key:N N",
    "SADD key:N N": "",
    "SADD key N": "",
    "ZADD key:N N N": "",
    "ZADD key N N": "",
    "ZRANGE key:N 0 4 WITHSCORES": "ZADD key:N N N",
    "ZRANGE key N +inf BYSCORE LIMIT 0 5 WITHSCORES": "ZADD key N N",
    "PUBLISH channel N": "",
}
VALUES = 100_000
COMMANDS_PER_VALUE = 3


def nanoseconds(name: str, command: str, values: int) -> float:
    with servers.running(name, durable=False, prefix=PINNED) as server:
        options, count = ["-p", str(server.port), *SHAPES["piped"]], COMMANDS_PER_VALUE * values
        if prepare := FAMILIES[command]:
            processor_rate(server, options, prepare, count, values)
            count = COMMANDS_PER_VALUE * VALUES
        return 1e9 / processor_rate(server, options, command, count, values)


def family(command: str) -> Trial:
    def measure(name: str, _: float) -> list[float]:
        return [nanoseconds(name, command, values) for values in (VALUES, 10 * VALUES)]

    titles = (f"family, `{command}` (processor ns)", "family, the same at ten times the size")
    return Trial([Row(title, 1, lower_is_better=True) for title in titles], measure)


TABLE = Table(SERVERS, "To the better peer", [family(command) for command in FAMILIES])

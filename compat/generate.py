"""Random commands on a few keys: mostly sensible, with a steady share of mistakes."""

import random
from collections.abc import Callable

Command = list[str]

ODD_INTEGERS = ["0", "-1", "x", "", "1.5", "007", "9223372036854775807", "-9223372036854775808"]
VALUES = ["a", "b", "", "0", "7", "-12", "3.25", "1e3", " 1", "9223372036854775806", "é\r\n"]
FLOATS = ["0.1", "-0.3", "1e-3", "2.5e10", "1e400", "0x1p-2", "3", "inf", "nan", "1.", "x"]
DIGESTS = ["e6c632b61e964e1f", "575A0B1C44D8843F", "0000000000000000"]
PATTERNS = ["*", "k*", "k[0-2]", "?[^1]", "*3", "k\\1", "[", "x*"]
SCRIPT = "return redis.pcall(unpack(ARGV))"


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.families: list[Callable[[], Command]] = [
            self.set,
            self.string,
            self.string,
            self.counter,
            self.expiry,
            self.keys,
        ]

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, *options: Command) -> Command:
        """A few of the options, in any order."""
        count = min(self.random.choice([0, 1, 1, 2, 2, 3]), len(options))
        return [word for option in self.random.sample(options, count) for word in option]

    def key(self) -> str:
        return self.pick("k0", "k1", "k2", "k3", "k" * 300)

    def value(self) -> str:
        # Lengths on both sides of the size at which entries stop being packed.
        return "v" * self.random.randint(230, 270) if self.chance(0.1) else self.pick(*VALUES)

    def integer(self, low: int = -6, high: int = 12) -> str:
        return self.pick(*ODD_INTEGERS) if self.chance(0.1) else str(self.random.randint(low, high))

    def pairs(self) -> Command:
        return [w for _ in range(self.random.randint(1, 3)) for w in (self.key(), self.value())]

    def amount(self, form: str) -> str:
        """A time that is bad, long past, or too far off to pass during the test."""
        if self.chance(0.15):
            return self.pick("0", "-1", "x", "1.5", "9223372036854775808")
        if form.endswith("AT"):
            seconds = self.random.choice([1, 4102444800, 4102444801, 4102444802])
        else:
            # No two are alike, so GT and LT never hang on the milliseconds between two commands.
            seconds = self.random.randint(100, 10**6) * 1000
        return str(seconds * 1000 if form.startswith("P") else seconds)

    def deadline(self) -> Command:
        form = self.pick("EX", "PX", "EXAT", "PXAT")
        return [form, self.amount(form)]

    def comparison(self) -> Command:
        if self.chance(0.7):
            return [self.pick("IFEQ", "IFNE"), self.value()]
        return [self.pick("IFDEQ", "IFDNE"), self.pick(*DIGESTS)]

    def set(self) -> Command:
        # One condition at most: Redis accepts some pairs of them in one order only.
        condition = self.comparison() if self.chance(0.5) else [self.pick("NX", "XX")]
        options = self.some(condition, ["GET"], self.deadline(), self.deadline(), ["KEEPTTL"])
        return ["SET", self.key(), self.value(), *options]

    def string(self) -> Command:
        key, pairs = self.key(), self.pairs()
        # Given a past deadline, Redis's MSETEX stores keys that DBSIZE counts until they are swept.
        msetex = self.some(["NX"], ["XX"], ["EX", self.amount("EX")], ["KEEPTTL"])
        return self.random.choice(
            [
                [self.pick("GET", "GETDEL", "STRLEN", "DIGEST", "DELEX"), key],
                [self.pick("SETNX", "GETSET", "APPEND"), key, self.value()],
                ["SETEX", key, self.amount("EX"), self.value()],
                ["PSETEX", key, self.amount("PX"), self.value()],
                ["GETEX", key, *self.some(self.deadline(), ["PERSIST"])],
                ["DELEX", key, *self.comparison()],
                [self.pick("MSET", "MSETNX"), *pairs],
                ["MSETEX", str(len(pairs) // 2), *pairs, *msetex],
                ["MGET", key, self.key()],
                [self.pick("GETRANGE", "SUBSTR"), key, self.integer(), self.integer()],
                ["SETRANGE", key, str(self.random.randint(-1, 300)), self.value()],
            ]
        )

    def counter(self) -> Command:
        key, by_float = self.key(), self.chance(0.4)

        def number() -> str:
            return self.pick(*FLOATS) if by_float else self.integer()

        by = ["BYFLOAT" if by_float else "BYINT", number()]
        bounds = (["LBOUND", number()], ["UBOUND", number()], ["SATURATE"])
        expiry = (self.deadline(), ["PERSIST"], ["ENX"])
        return self.random.choice(
            [
                [self.pick("INCR", "DECR"), key],
                [self.pick("INCRBY", "DECRBY"), key, self.integer()],
                ["INCRBYFLOAT", key, self.pick(*FLOATS)],
                ["INCREX", key, *by, *self.some(*bounds), *self.some(*expiry)],
                ["INCREX", key, *self.some(*bounds, *expiry)],
            ]
        )

    def expiry(self) -> Command:
        forms = {"EXPIRE": "EX", "PEXPIRE": "PX", "EXPIREAT": "EXAT", "PEXPIREAT": "PXAT"}
        if self.chance(0.5):
            return [self.pick("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME", "PERSIST"), self.key()]
        name = self.pick(*forms)
        conditions = self.some(["NX"], ["XX"], ["GT"], ["LT"])
        return [name, self.key(), self.amount(forms[name]), *conditions]

    def keys(self) -> Command:
        key, database = self.key(), self.pick("0", "1", "1", "16", "x")
        if self.chance(0.02):
            return [self.pick("FLUSHDB", "FLUSHALL"), *self.some(["SYNC"], ["ASYNC"])]
        return self.random.choice(
            [
                [self.pick("DEL", "UNLINK", "EXISTS", "TOUCH"), key, self.key()],
                [self.pick("RENAME", "RENAMENX"), key, self.key()],
                ["COPY", key, self.key(), *self.some(["DB", database], ["REPLACE"])],
                ["MOVE", key, database],
                ["TYPE", key],
                ["KEYS", self.pick(*PATTERNS)],
                ["SELECT", database],
                ["DBSIZE"],
            ]
        )

    def command(self) -> Command:
        if self.chance(0.1):
            control = self.pick("MULTI", "MULTI", "EXEC", "EXEC", "EXEC", "DISCARD", "UNWATCH")
            return ["WATCH", self.key()] if self.chance(0.3) else [control]
        command = self.random.choice(self.families)()
        if self.chance(0.03):
            command = command[:-1] if len(command) > 1 and self.chance(0.5) else [*command, "junk"]
        return ["EVAL", SCRIPT, "0", *command] if self.chance(0.1) else command

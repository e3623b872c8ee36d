"""Random commands on strings, deadlines and whole keys."""

from compat.generate.words import FLOATS, PATTERNS, Command, Words

DIGESTS = ["e6c632b61e964e1f", "575A0B1C44D8843F", "0000000000000000"]


class Strings(Words):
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

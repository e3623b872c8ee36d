"""Random commands on hashes, lists, sets and sorted sets."""

from compat.generate.words import FLOATS, Command, Words

SCORES = ["0", "1", "2", "3", "-1", "2.5", "0.1", "1e3", "inf", "-inf", "1700000000123"]
BAD_SCORES = ["x", "nan", "", " 1", "1e400"]


class Collections(Words):
    def member(self) -> str:
        return self.pick("a", "b", "c", "d", "", "7", "m50") if self.chance(0.97) else "m" * 200

    def members(self) -> Command:
        """A few, or now and then enough to outgrow the compact forms."""
        if self.chance(0.04):
            return [f"m{self.random.randrange(900)}" for _ in range(300)]
        return [self.member() for _ in range(self.random.randint(1, 3))]

    def some_keys(self) -> Command:
        return [self.key() for _ in range(self.random.randint(1, 3))]

    def counted_keys(self) -> Command:
        keys = self.some_keys()
        return [self.integer(-1, 4) if self.chance(0.05) else str(len(keys)), *keys]

    def few(self) -> str:
        return self.pick("x", "-1", "0") if self.chance(0.2) else self.pick("1", "2", "5", "400")

    def timeout(self) -> str:
        return self.pick("0", "0.1", "1", "-1", "x")

    def score(self) -> str:
        return self.pick(*BAD_SCORES) if self.chance(0.03) else self.pick(*SCORES)

    def scan(self, name: str) -> Command:
        options = self.some(["MATCH", self.pick("m1*", "?")], ["NOVALUES"])
        return [name, self.key(), self.pick("0", "0", "x"), "COUNT", "100000", *options]

    def any_collection(self) -> Command:
        return self.random.choice([self.hashes, self.lists, self.sets, self.sorted])()

    def hashes(self) -> Command:
        key, fields = self.key(), self.members()
        pairs = [word for field in fields for word in (field, self.value())]
        count = self.few() if self.chance(0.1) else str(len(fields))
        return self.random.choice(
            [
                [self.pick("HSET", "HSET", "HMSET"), key, *pairs],
                ["HSETNX", key, self.member(), self.value()],
                [self.pick("HDEL", "HMGET"), key, *fields],
                ["HGETDEL", key, self.pick("FIELDS", "fields", "x"), count, *fields],
                [self.pick("HGET", "HEXISTS", "HSTRLEN"), key, self.member()],
                [self.pick("HLEN", "HGETALL", "HKEYS", "HVALS", "HRANDFIELD"), key],
                ["HINCRBY", key, self.member(), self.integer()],
                ["HINCRBYFLOAT", key, self.member(), self.pick(*FLOATS)],
                ["HRANDFIELD", key, self.few(), *self.some(["WITHVALUES"])],
                self.scan("HSCAN"),
            ]
        )

    def lists(self) -> Command:
        key, side, other_side = self.key(), self.pick("LEFT", "RIGHT"), self.pick("left", "right")
        count = self.some(["COUNT", self.few()])
        search = self.some(
            ["RANK", self.integer(-2, 2)], ["COUNT", self.few()], ["MAXLEN", self.few()]
        )
        return self.random.choice(
            [
                [self.pick("LPUSH", "RPUSH"), key, *self.members()],
                [self.pick("LPUSH", "RPUSH", "LPUSHX", "RPUSHX"), key, *self.members()],
                [self.pick("LPOP", "RPOP"), key, *self.some([self.few()])],
                [self.pick("BLPOP", "BRPOP"), *self.some_keys(), self.timeout()],
                ["LMPOP", *self.counted_keys(), side, *count],
                ["BLMPOP", self.timeout(), *self.counted_keys(), side, *count],
                ["LMOVE", key, self.key(), side, other_side],
                ["BLMOVE", key, self.key(), side, other_side, self.timeout()],
                ["RPOPLPUSH", key, self.key()],
                ["LINSERT", key, self.pick("BEFORE", "AFTER", "x"), self.member(), self.member()],
                # Redis's LSET cuts its index to 32 bits, so the index stays small.
                ["LSET", key, str(self.random.randint(-6, 12)), self.member()],
                ["LREM", key, self.integer(-2, 2), self.member()],
                [self.pick("LRANGE", "LRANGE", "LTRIM"), key, self.integer(), self.integer()],
                ["LINDEX", key, self.integer(-100, 100) if self.chance(0.3) else self.integer()],
                ["LPOS", key, self.member(), *search],
                ["LLEN", key],
            ]
        )

    def sets(self) -> Command:
        key, operation = self.key(), self.pick("SUNION", "SINTER", "SDIFF")
        return self.random.choice(
            [
                ["SADD", key, *self.members()],
                [self.pick("SADD", "SREM", "SMISMEMBER"), key, *self.members()],
                ["SISMEMBER", key, self.member()],
                [self.pick("SCARD", "SMEMBERS", "SRANDMEMBER"), key],
                ["SRANDMEMBER", key, self.few()],
                # Taking none or all leaves both servers with the same set.
                ["SPOP", key, self.pick("0", "-1", "x", "100000")],
                ["SMOVE", key, self.key(), self.member()],
                [operation, *self.some_keys()],
                [operation + "STORE", key, *self.some_keys()],
                ["SINTERCARD", *self.counted_keys(), *self.some(["LIMIT", self.few()])],
                self.scan("SSCAN"),
            ]
        )

    def sorted(self) -> Command:
        key, members, side = self.key(), self.members(), self.pick("MIN", "MAX")
        scored = [word for member in members for word in (self.pick(*SCORES), member)]
        options = self.some(["NX"], ["XX"], ["GT"], ["LT"], ["CH"], ["INCR"])
        inputs, operation = self.counted_keys(), self.pick("ZUNION", "ZINTER", "ZDIFF")
        weights = ["WEIGHTS", *(self.pick("1", "2", "-1", "0.5", "x") for _ in inputs[1:])]
        aggregate = ["AGGREGATE", self.pick("SUM", "MIN", "MAX", "COUNT")]
        combining = self.some(weights, aggregate, ["WITHSCORES"])
        return self.random.choice(
            [
                ["ZADD", key, *scored],
                ["ZADD", key, *scored],
                ["ZADD", key, *options, self.score(), self.member()],
                ["ZINCRBY", key, self.score(), self.member()],
                [self.pick("ZREM", "ZMSCORE"), key, *members],
                [self.pick("ZRANK", "ZREVRANK"), key, self.member(), *self.some(["WITHSCORE"])],
                ["ZSCORE", key, self.member()],
                [self.pick("ZPOPMIN", "ZPOPMAX"), key, *self.some([self.few()])],
                [self.pick("BZPOPMIN", "BZPOPMAX"), *self.some_keys(), self.timeout()],
                ["ZMPOP", *inputs, side, *self.some(["COUNT", self.few()])],
                ["BZMPOP", self.timeout(), *inputs, side],
                ["ZRANDMEMBER", key, self.few(), *self.some(["WITHSCORES"])],
                [operation, *inputs, *combining],
                [operation + "STORE", key, *inputs, *combining],
                ["ZINTERCARD", *inputs, *self.some(["LIMIT", self.few()])],
                ["ZCARD", key],
                self.scan("ZSCAN"),
            ]
        )

    def ranges(self) -> Command:
        by = self.pick("RANK", "SCORE", "LEX")
        # Ranges of names mean something only where all the scores are equal.
        key = "names" if by == "LEX" else self.key()
        bounds = [self.bound(by), self.bound(by)]
        options = self.some(["LIMIT", self.integer(-1, 2), self.integer(-1, 3)], ["WITHSCORES"])
        general = [*bounds, *options, *([] if by == "RANK" else ["BY" + by]), *self.some(["REV"])]
        suffix = "" if by == "RANK" else "BY" + by
        return self.random.choice(
            [
                ["ZRANGE", key, *general],
                ["ZRANGESTORE", self.key(), key, *general],
                [self.pick("ZRANGE", "ZREVRANGE") + suffix, key, *bounds, *options],
                ["ZLEXCOUNT" if by == "LEX" else "ZCOUNT", key, *bounds],
                ["ZREMRANGEBY" + by, key, *bounds],
                ["ZADD", "names", *(word for member in self.members() for word in ("0", member))],
            ]
        )

    def bound(self, by: str) -> str:
        if by == "RANK":
            return self.integer()
        if by == "SCORE":
            return self.pick("", "", "(") + self.score()
        return self.pick("-", "+", "x") if self.chance(0.4) else self.pick("[", "(") + self.member()

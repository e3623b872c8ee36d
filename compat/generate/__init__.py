"""Seeded random commands on a few keys, from every family."""

from compat.generate.collections import Collections
from compat.generate.strings import Strings
from compat.generate.words import Command

SCRIPT = "return redis.pcall(unpack(ARGV))"


class Generator(Strings, Collections):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        # Each seed dwells on one family, so that most commands meet a key of their own type.
        strings = [self.set, self.string, self.string, self.counter]
        focus = [strings, [self.hashes], [self.lists], [self.sets], [self.sorted, self.ranges]]
        self.usual = focus[seed % len(focus)]
        self.rare = [self.expiry, self.keys, self.keys, self.set, self.any_collection, self.publish]

    def publish(self) -> Command:
        return [self.pick("PUBLISH", "SPUBLISH"), self.pick("news", "other"), self.value()]

    def command(self) -> Command:
        if self.chance(0.06):
            control = self.pick("MULTI", "MULTI", "EXEC", "EXEC", "EXEC", "DISCARD", "UNWATCH")
            return ["WATCH", self.key()] if self.chance(0.3) else [control]
        if self.chance(0.04):
            return ["DEL", self.key()]
        command = self.random.choice(self.usual if self.chance(0.8) else self.rare)()
        # Without its count SPOP is random, and without its timeout a key would be read as one.
        if self.chance(0.03) and command[0] != "SPOP" and not command[0].startswith("B"):
            command = command[:-1] if len(command) > 1 and self.chance(0.5) else [*command, "junk"]
        # Inside a script, a blocking command answers at once.
        if self.chance(0.1) or command[0].startswith("B"):
            return ["EVAL", SCRIPT, "0", *command]
        return command

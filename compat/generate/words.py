"""Random words for commands: mostly sensible, with a steady share of mistakes."""

import random

Command = list[str]

ODD_INTEGERS = ["0", "-1", "x", "", "1.5", "007", "9223372036854775807", "-9223372036854775808"]
VALUES = ["a", "b", "", "0", "7", "-12", "3.25", "1e3", " 1", "9223372036854775806", "é\r\n"]
FLOATS = ["0.1", "-0.3", "1e-3", "2.5e10", "1e400", "0x1p-2", "3", "inf", "nan", "1.", "x"]
PATTERNS = ["*", "k*", "k[0-2]", "?[^1]", "*3", "k\\1", "[", "x*"]


class Words:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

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

"""What a row of the benchmark is, and how it is measured and printed."""

import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PINNED = ("taskset", "-c", str(SERVER_CORE))


@dataclass(frozen=True)
class Row:
    title: str
    # A ratio to the best of the other sides or, for `is_ceiling`, a figure not to exceed.
    # A row with none is only for reference.
    target: float | None
    lower_is_better: bool = False
    is_ceiling: bool = False
    # Makes one figure of the rounds'.
    summary: Callable[[list[float]], float] = statistics.median

    def report(self, ours: float, *others: float) -> bool:
        """Prints the row, and tells whether it met its target."""
        gain, base = (min(others), ours) if self.lower_is_better else (ours, max(others))
        if self.target is None:
            met, target = True, "-"
        elif self.is_ceiling:
            met, target = ours <= self.target, f"{self.target:g} or less"
        else:
            met, target = gain >= self.target * base, f"{self.target:g}x"
        figures = [f"{figure:,.0f}" for figure in (ours, *others)]
        ratio = f"{gain / base:.2f}x" if gain and base else "-"
        cells = [self.title, *figures, ratio, target if met else f"{target}, MISSED"]
        print(f"| {' | '.join(cells)} |", flush=True)
        return met


@dataclass(frozen=True)
class Trial:
    rows: Sequence[Row]
    # Runs one side for about so many seconds, and returns a figure for each row.
    measure: Callable[[str, float], Sequence[float]]

    @staticmethod
    def of(row: Row, measure: Callable[[str, float], float]) -> Trial:
        return Trial([row], lambda side, seconds: [measure(side, seconds)])


@dataclass(frozen=True)
class Table:
    # Each side's name and heading. The first is the one that is judged.
    sides: dict[str, str]
    ratio_heading: str
    trials: Sequence[Trial]

    def matching(self, words: Sequence[str]) -> Table:
        def matches(trial: Trial) -> bool:
            return any(word in row.title for row in trial.rows for word in words)

        return Table(self.sides, self.ratio_heading, list(filter(matches, self.trials)))

    def run(self, rounds: int, seconds: float) -> bool:
        """Prints the table, and tells whether every row met its target."""
        headings = [*self.sides.values(), self.ratio_heading, "Target"]
        print(f"| Workload | {' | '.join(headings)} |")
        print("|---|" + "--:|" * len(headings), flush=True)
        met = [self.run_trial(trial, rounds, seconds) for trial in self.trials]
        print()
        return all(met)

    def run_trial(self, trial: Trial, rounds: int, seconds: float) -> bool:
        sides = list(self.sides)
        runs: dict[str, list[Sequence[float]]] = {side: [] for side in sides}
        for turn in range(rounds):
            first = turn % len(sides)
            for side in sides[first:] + sides[:first]:
                runs[side].append(trial.measure(side, seconds))
        met = [
            row.report(*(row.summary([run[at] for run in runs[side]]) for side in sides))
            for at, row in enumerate(trial.rows)
        ]
        return all(met)

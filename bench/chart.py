"""Draws the ratios in the first table of docs/performance.md, so that each figure stands once.

python3 -m bench.chart > docs/performance.svg
"""

import re
from collections.abc import Iterator
from html import escape
from itertools import dropwhile, takewhile

from compat.tools import ROOT

LEFT, TOP, ROW, PER_RATIO = 220, 56, 28, 100
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff } .bar { fill: #2f81f7 } line { stroke: #1f2328; stroke-width: 2 }
.peer { stroke-width: 1; stroke-dasharray: 3 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } line { stroke: #e6edf3 }
}"""


def rates() -> Iterator[tuple[str, float, float]]:
    """Each workload that is measured in commands per second, with its ratio and its target."""
    lines = (ROOT / "docs/performance.md").read_text().splitlines()
    for line in takewhile(bool, dropwhile(lambda it: not it.startswith("|"), lines)):
        if found := re.match(r"\| (.*) \(commands/s\) .* ([\d.]+)x \| ([\d.]+)x", line):
            yield found[1], float(found[2]), float(found[3])


def shapes() -> Iterator[str]:
    rows = list(rates())
    width = LEFT + PER_RATIO * max(4, *(ratio for _, ratio, _ in rows)) + 70
    bottom = TOP + ROW * len(rows)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 12}">'
    yield f"<style>{STYLE}</style>"
    yield '<rect class="page" width="100%" height="100%"/>'
    yield '<text x="12" y="22">Commands per second, as a multiple of the better peer\'s.</text>'
    yield '<text x="12" y="40">The dashed line is that peer, and each solid mark a target.</text>'
    for at, (name, ratio, target) in enumerate(rows):
        y, length, mark = TOP + ROW * at, PER_RATIO * ratio, LEFT + PER_RATIO * target
        yield f'<text x="{LEFT - 8}" y="{y + 17}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect class="bar" x="{LEFT}" y="{y + 4}" width="{length:.0f}" height="18"/>'
        yield f'<line x1="{mark:.0f}" x2="{mark:.0f}" y1="{y + 2}" y2="{y + 24}"/>'
        yield f'<text x="{max(LEFT + length, mark) + 8:.0f}" y="{y + 17}">{ratio:.2f}x</text>'
    peer = LEFT + PER_RATIO
    yield f'<line class="peer" x1="{peer}" x2="{peer}" y1="{TOP}" y2="{bottom}"/>'
    yield "</svg>"


if __name__ == "__main__":
    print(*shapes(), sep="\n")

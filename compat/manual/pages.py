"""Finds the code in the README and the pages under docs/."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from compat import tools

FENCED = re.compile(r"^ *(```+|~~~+)(.*)\n((?:.*\n)*?) *\1$", re.MULTILINE)


class Block(NamedTuple):
    page: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def pages() -> Iterator[tuple[str, str]]:
    for path in [tools.ROOT / "README.md", *sorted(tools.ROOT.glob("docs/*.md"))]:
        yield path.name, path.read_text()


def blocks() -> Iterator[Block]:
    for page, text in pages():
        for found in FENCED.finditer(text):
            yield Block(page, text.count("\n", 0, found.start()) + 1, textwrap.dedent(found[3]))


def mentions() -> list[str]:
    """Each `leasehold ...` in the prose and the tables."""
    prose = "".join(FENCED.sub("", text) for _, text in pages())
    return sorted({" ".join(it.split()) for it in re.findall(r"`(leasehold\s[^`]+)`", prose)})

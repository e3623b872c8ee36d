"""Runs the fenced blocks of the README and docs/, and fails on one that nothing runs."""

import re
import subprocess
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile

from compat.manual import pages
from compat.manual.desk import Desk, Mismatch, clean_desk, expect_in
from compat.manual.examples import EXAMPLES

# By page and first words, the blocks that this suite does not run, and why.
NOT_RUN = {
    ("README.md", "cargo install"): "takes minutes; .ci/run tests, deploy/check-packages installs",
    ("install.md", "cargo install"): "takes minutes; deploy/check-packages does it",
    ("install.md", "cargo add"): "takes minutes; deploy/check-packages does it",
    ("keygen.md", "cargo build"): "takes minutes; deploy/check-packages builds it alone",
    ("install.md", "sudo install"): "needs a host booted by systemd; see the deployment suite",
    ("install.md", "docker build"): "needs a Docker engine; see the deployment suite",
    ("storage.md", "cargo test"): "adds to the source tree, once for each release",
    ("client.md", "use std::"): "`cargo test` has this page as a doctest",
}


def attempt(work: Callable[[Desk], None]) -> str | None:
    try:
        with clean_desk() as desk:
            work(desk)
    except Mismatch, OSError, RuntimeError, subprocess.SubprocessError:
        return traceback.format_exc()
    return None


def is_understood(mention: str, desk: Desk) -> None:
    """A command in the prose has placeholders, so only its name and its options are checked."""
    words = mention.split(" -- ")[0].split()
    name = " ".join(takewhile(re.compile("[a-z][a-z0-9]*").fullmatch, words))
    usage = desk.run(f"{name} --help")
    for option in re.findall(r"--[a-z-]+", " ".join(words)):
        expect_in(usage, option)


def check() -> Iterator[tuple[str, str | None]]:
    known = [*EXAMPLES, *NOT_RUN]
    unused = set(known)
    for block in pages.blocks():
        keys = [key for key in known if key[0] == block.page and block.text.startswith(key[1])]
        if len(keys) != 1 or keys[0] not in unused:
            yield str(block), f"it needs an entry of its own in compat/manual:\n{block.text}"
            continue
        unused.remove(key := keys[0])
        if key in EXAMPLES:
            yield str(block), attempt(partial(EXAMPLES[key], block.text))
        else:
            print(f"manual: {block} is not run here: {NOT_RUN[key]}")
    for page, start in sorted(unused):
        yield page, f"no block starts with {start!r} any more"
    for mention in pages.mentions():
        yield mention, attempt(partial(is_understood, mention))

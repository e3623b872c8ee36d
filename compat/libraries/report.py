"""Holds what a driver printed against what it was expected to print."""

from collections.abc import Collection, Iterator, Mapping
from subprocess import CompletedProcess

SCENARIOS = ("contention", "renewal", "non-owner", "expiry", "blocking-wait")


def judge(
    language: str, libraries: Mapping[str, Collection[str]], done: CompletedProcess[str]
) -> Iterator[tuple[str, str | None]]:
    """Yields each check's name and problem. An expected n/a is printed, and is not a pass."""
    unread = done.stdout.splitlines()
    for library, lacking in libraries.items():
        for scenario in SCENARIOS:
            subject = f"{library} {scenario}"
            line = next((line for line in unread if line.startswith(f"{subject} ")), None)
            if line is None:
                yield subject, "the driver did not report it"
                continue
            unread.remove(line)
            outcome = line.removeprefix(f"{subject} ")
            if scenario not in lacking:
                yield subject, None if outcome == "ok" else outcome
            elif outcome.startswith("n/a ") and (reason := outcome.removeprefix("n/a ").strip()):
                print(f"n/a {subject}: {reason}", flush=True)
            else:
                yield subject, f"expected n/a and a reason, but got: {outcome}"

    # Drivers exit with an error when a scenario fails, so its stack trace is shown here.
    clean = done.returncode == 0 and not unread
    details = "\n".join([f"exit status {done.returncode}", *unread, done.stderr])
    yield f"{language} driver", None if clean else details

"""Measures how long the machine or its disk holds up a client."""

import threading
import time
from contextlib import closing
from typing import Self

from compat.resp import Connection

INTERVAL_SECONDS = 0.1


class Probe:
    """Keeps writing to a server, and notes the longest time from one reply to the next."""

    def __init__(self, port: int, password: str) -> None:
        self.longest_seconds = 0.0
        self.connection, self.is_done = Connection(port), threading.Event()
        self.connection.call("AUTH", password)
        self.thread = threading.Thread(target=self.write)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_done.set()
        self.thread.join()

    def write(self) -> None:
        with closing(self.connection):
            answered = time.monotonic()
            while not self.is_done.wait(INTERVAL_SECONDS):
                self.connection.call("INCR", "probe")
                before, answered = answered, time.monotonic()
                self.longest_seconds = max(self.longest_seconds, answered - before)

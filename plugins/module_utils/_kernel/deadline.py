"""Tries something again until a time limit."""

import time
from typing import Iterator


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def poll(self, pause: float) -> Iterator[bool]:
        """Yields once for each try, and sleeps in between. It yields True for the last try, when the time is up."""
        while self.left:
            yield False
            time.sleep(pause)
        yield True

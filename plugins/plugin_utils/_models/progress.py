"""A line now and then while something takes long, and none if it is quick."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

FIRST = 10.0
EVERY = 30.0
Say = Callable[[str], None]


def silent(__: str) -> None:
    """For a caller that has nobody to tell."""


@contextlib.contextmanager
def reporting_progress(say: Say, doing: str, detail: Callable[[], str] = str) -> Iterator[None]:
    """Says "DOING for 40 s: DETAIL". `say` and `detail` are called from another thread."""
    began, done = time.monotonic(), threading.Event()

    def tell() -> None:
        pause = min(FIRST, EVERY)
        while not done.wait(pause):
            line = ": ".join(filter(None, (f"{doing} for {time.monotonic() - began:.0f} s", detail())))
            say("".join(filter(str.isprintable, line)))
            pause = EVERY

    teller = threading.Thread(target=tell, daemon=True)
    teller.start()
    try:
        yield
    finally:
        done.set()
        teller.join()

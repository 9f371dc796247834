"""Waiting at a steady pace, and putting off Ctrl-C until a node is in a state that can be left."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator

from ...module_utils._errors import KmodError

PACE = 1.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_caught: list[int] = []
_parents: list[int] = []


class InterruptError(KmodError):
    pass


def is_interrupted() -> bool:
    """A worker outlives an ansible-playbook that is killed outright, and must not carry on alone."""
    return bool(_caught) or any(parent != os.getppid() for parent in _parents)


def check_interrupt() -> None:
    if is_interrupted():
        raise InterruptError("the run was interrupted")


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, then at a steady pace, and for the last time at the deadline."""
    deadline = time.monotonic() + seconds
    while True:
        check_interrupt()
        yield
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            return
        time.sleep(min(PACE, remaining))


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Inside, a signal only ends waits. It takes its usual effect afterwards."""
    if _parents or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, lambda caught, __: _caught.append(caught)) for number in _SIGNALS}
    _parents.append(os.getppid())
    try:
        yield
    finally:
        _parents.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
        if _caught:
            first = _caught[0]
            _caught.clear()
            signal.raise_signal(first)

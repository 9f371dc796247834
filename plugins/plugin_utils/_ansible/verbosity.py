"""Keeps a node's raw answer, which holds the values of its parameters, out of Ansible's verbose output."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ansible.utils.display import Display

_BELOW_RAW_OUTPUT = 2


@contextlib.contextmanager
def without_raw_output() -> Iterator[None]:
    """From -vvv on, SSH prints all that a module answers. `no_log` would also hide why a connection failed.

    It holds for every run, since a node may have a secret that this run's input does not mention.
    """
    display = Display()
    before = display.verbosity, display.log_verbosity
    display.verbosity, display.log_verbosity = (min(level, _BELOW_RAW_OUTPUT) for level in before)
    try:
        yield
    finally:
        display.verbosity, display.log_verbosity = before

"""Polling until a deadline, on a clock that only sleeping moves."""

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.deadline import Deadline


@pytest.mark.parametrize(
    ("seconds", "tries"), [(0, [(0, True)]), (2, [(0, False), (1, False), (2, True)]), (0.5, [(0, False), (1, True)])]
)
def test_the_last_try_is_announced_and_begins_once_the_time_is_up(monkeypatch, seconds, tries):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr("time.monotonic", lambda: sum(slept))
    assert [(sum(slept), last) for last in Deadline(seconds).poll(1)] == tries

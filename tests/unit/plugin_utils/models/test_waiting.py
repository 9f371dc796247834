"""The controller's retry loop, on a clock that only its own pauses move."""

import types

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models import waiting


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(monotonic=lambda: sum(taken), sleep=taken.append))
    return taken


def test_a_steady_loop_tries_at_once_and_last_at_the_deadline(pauses):
    assert [sum(pauses) for _ in waiting.Attempts(5, pace=2)] == [0, 2, 4, 5]


def test_without_a_pace_the_pauses_grow_to_a_limit(pauses):
    list(waiting.Attempts(60))
    assert pauses[0] <= 0.1 and 1.5 <= max(pauses) <= 3


def test_a_server_is_left_alone_for_as_long_as_it_asks_or_is_given_up(pauses):
    tries = waiting.Attempts(10)
    for _ in tries:
        tries.retry_after = 4
    assert pauses == [4, 4]


def test_ctrl_c_ends_a_wait_but_not_a_retry(pauses, monkeypatch):
    monkeypatch.setattr(waiting, "is_interrupted", lambda: True)
    assert len(list(waiting.Attempts(2, pace=1))) == 3
    with pytest.raises(waiting.InterruptError):
        list(waiting.attempts(2))

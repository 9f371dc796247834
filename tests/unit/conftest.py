import os

import pytest

from tests.support.machine import KERNEL, NEXT_KERNEL
from tests.support.rig import Rig


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """No power is cut under a fake root, so syncing would only make these tests slow."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture
def two_kernels(tmp_path):
    return Rig(tmp_path, kernels=(KERNEL, NEXT_KERNEL))


@pytest.fixture
def machine(rig):
    return rig.machine

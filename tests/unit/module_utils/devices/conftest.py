import pytest

from tests.support.preparer import Preparer
from tests.unit.conftest import machine, no_waiting_for_the_disk, rig

__all__ = ["machine", "no_waiting_for_the_disk", "rig"]


@pytest.fixture
def devices(rig):
    return Preparer(rig.link)

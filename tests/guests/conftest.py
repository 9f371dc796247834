import pytest

from tests.lab.guest import Guest


@pytest.fixture
def guest(request, tmp_path):
    """An untouched, booted guest on 6.1. `@pytest.mark.parametrize("guest", ["6.12"], indirect=True)` picks another."""
    with Guest(tmp_path / "guest") as machine:
        yield machine.start_pristine(getattr(request, "param", "6.1"))
        # pytest shows this only for a test that failed.
        print(f"The end of the guest's console:\n{machine.console()[-4000:]}")

import ctypes
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

TIERS = {"quick", "full", "slow"}
UNIT = Path(__file__).with_name("unit")
PR_SET_PDEATHSIG = 1


def pytest_configure(config):
    """An xdist worker gets SIGTERM when pytest dies, and so ends the lab servers that it has started."""
    if hasattr(config, "workerinput"):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def pytest_sessionfinish(session):
    """Every tier runs every stage of the Makefile, and a stage may have no test in that tier."""
    if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and session.config.option.markexpr:
        session.exitstatus = pytest.ExitCode.OK


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Puts each test in exactly one tier, before `-m` selects. Unless marked, a unit test is quick, and others full."""
    for item in items:
        tiers = TIERS.intersection(mark.name for mark in item.iter_markers())
        if len(tiers) > 1:
            raise pytest.UsageError(f"{item.nodeid} is marked {' and '.join(sorted(tiers))}; a test has one tier")
        if not tiers:
            item.add_marker("quick" if item.path.is_relative_to(UNIT) else "full")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}. No test may skip: one that lacks a part of the lab fails."
    return report

"""The test tiers, and the parts of the lab that need no server."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.lab import conda
from tests.lab.host import ROOT, Daemon, wait_until

STARTER = """
import sys, threading
from tests.lab.host import Daemon
thread = threading.Thread(target=Daemon(["sleep", "600"], sys.argv[1]).start)
thread.start()
thread.join()
print(flush=True)
sys.stdin.read()
"""
WAITING_TEST = """
import pathlib, time
from tests.lab.host import Daemon
def test_it():
    Daemon(["sleep", "600"], "log").start()
    pathlib.Path("started").touch()
    time.sleep(600)
"""


@pytest.fixture
def started(tmp_path):
    """A process, and the daemon that one of its threads has started."""
    daemon = Daemon([], tmp_path / "log")
    argv = [sys.executable, "-c", STARTER, daemon.log_path]
    with subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
        starter.stdout.readline()
        yield starter, daemon
    daemon.stop()


def test_a_daemon_ends_when_its_starter_gets_sigterm(started):
    starter, daemon = started
    starter.terminate()
    assert starter.wait() == -signal.SIGTERM
    assert wait_until(lambda: not daemon.running, 60, "the daemon's end")


def test_a_daemon_outlives_a_starter_that_exits_in_order(started):
    starter, daemon = started
    starter.communicate()
    assert daemon.running


@pytest.mark.parametrize(("status", "shown"), [(0, ""), (3, "out\nerr\n")])
def test_an_installers_output_is_shown_only_on_failure(status, shown):
    argv = ["sh", ROOT / "tests/lab/quietly.sh", "sh", "-c", f"echo out; echo err >&2; exit {status}"]
    ended = subprocess.run(argv, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout + ended.stderr) == (status, shown)


def test_condas_mirror_and_proxy_are_used(tmp_path, monkeypatch):
    (tmp_path / "condarc").write_text(
        "custom_channels: {conda-forge: 'https://mirror.example.com/'}\n"
        "proxy_servers: {https: 'http://proxy.example.com:3128'}\n"
    )
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    channel, config = conda.settings()
    assert (channel, config.proxy_https) == ("https://mirror.example.com/conda-forge", "http://proxy.example.com:3128/")


@pytest.fixture
def start_pytest(tmp_path):
    """Starts pytest with the project's settings on these files, each given by its path and its text."""
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "tests/unit").mkdir(parents=True)
    shutil.copy(ROOT / "tests/conftest.py", tmp_path / "tests")

    def start(files, *words):
        for path, text in files.items():
            (tmp_path / "tests" / path).write_text(f"import pytest\n{text}\n")
        argv = [sys.executable, "-m", "pytest", "-q", "-p", "xdist.plugin", "tests", *words]
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(argv, cwd=tmp_path, env=environment, **output)

    return start


@pytest.fixture
def run_pytest(start_pytest):
    return lambda *arguments: start_pytest(*arguments).communicate()[0]


def test_a_workers_daemon_ends_when_pytest_gets_sigterm(start_pytest, tmp_path):
    daemon = Daemon([], tmp_path / "log")
    with start_pytest({"test_a.py": WAITING_TEST}, "-n1") as running:
        wait_until((tmp_path / "started").exists, 60, "the daemon's start")
        running.terminate()
    assert wait_until(lambda: not daemon.running, 60, "the daemon's end")


def test_a_stage_with_no_test_in_a_tier_passes(start_pytest):
    running = start_pytest({"test_a.py": "def test_it(): assert False"}, "-n1", "-m", "slow")
    running.communicate()
    assert running.returncode == 0


@pytest.mark.parametrize("tier", ["quick", "full", "slow"])
def test_a_new_test_lands_in_one_tier(run_pytest, tier):
    files = {
        "unit/test_a.py": "def test_quick(): pass\n@pytest.mark.slow\ndef test_slow(): pass",
        "test_b.py": "def test_full(): pass",
    }
    said = run_pytest(files, "--collect-only", "-m", tier)
    assert f"::test_{tier}\n" in said and "1/3 tests collected" in said


def test_a_test_in_two_tiers_is_refused(run_pytest):
    files = {"test_a.py": "@pytest.mark.quick\n@pytest.mark.slow\ndef test_it(): pass"}
    assert "test_it is marked quick and slow" in run_pytest(files)


def test_a_skip_is_a_failure(run_pytest):
    files = {"test_a.py": "def test_it(): pytest.skip('no lab')", "test_b.py": "pytest.importorskip('no_such_library')"}
    assert "1 failed, 1 error" in run_pytest(files, "--continue-on-collection-errors")

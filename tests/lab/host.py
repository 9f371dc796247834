"""What every lab server needs from the machine it runs on: a cache, a port, patience and a process."""

import os
import socket
import subprocess
import time
from pathlib import Path


class LabError(Exception):
    """The lab itself is broken or incomplete; the product is not at fault."""


def cache_folder() -> Path:
    """Where slow things are kept between runs."""
    chosen = os.environ.get("KMOD_LAB_CACHE")
    xdg = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(chosen).expanduser().absolute() if chosen else xdg / "baremetal-kmod-lab"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(predicate, timeout, what):
    """Return the first true value of `predicate()`, or raise TimeoutError naming `what`."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value


class Daemon:
    """A background program whose output is appended to a log. It outlives its starter unless stopped."""

    def __init__(self, argv, log_path, env=None):
        self.argv = [str(word) for word in argv]
        self.log_path = Path(log_path)
        self._env = env
        self._process = None

    @property
    def pid(self):
        return self._process.pid if self._process else None

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            # Its own session keeps Ctrl-C from reaching it before its owner has cleaned up in order.
            self._process = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env, start_new_session=True
            )
        return self

    def stop(self, timeout=10):
        """Ask it to end, and kill it after `timeout` seconds."""
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process = None

"""What every lab server needs from the machine it runs on: a cache, a port, patience and a process."""

import contextlib
import fcntl
import hashlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_own_daemons: list[subprocess.Popen] = []


class LabError(Exception):
    """The lab itself is broken or incomplete; the product is not at fault."""


def cache_folder() -> Path:
    """Where slow things are kept between runs."""
    chosen = os.environ.get("KMOD_LAB_CACHE")
    xdg = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(chosen).expanduser().absolute() if chosen else xdg / "baremetal-kmod-lab"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(name, recipe, build, announce=None) -> Path:
    """The folder that `build(folder)` fills, made once for each recipe: a list of texts, files and folders."""
    digest = hashlib.sha256()
    for part in recipe:
        if isinstance(part, Path):
            for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
                if file.is_file():
                    digest.update(bytes(file.relative_to(part)) + b"\0" + file.read_bytes())
        else:
            digest.update(f"{part}\0".encode())
    folder = cache_folder() / f"{name}-{digest.hexdigest()[:12]}"
    done = folder.with_name(folder.name + ".done")
    with folder.with_name(folder.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with step(f"{announce} (once)") if announce else contextlib.nullcontext():
                build(folder)
            done.touch()
    return folder


@contextlib.contextmanager
def step(text):
    """Show that something slow has begun, and then how long it took."""
    print(f"==> {text}", file=sys.stderr, flush=True)
    began = time.monotonic()
    yield
    print(f"    {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)


def call(*argv, **options) -> str:
    """Run a program to its end and return its output, or raise LabError with the end of what it said."""
    words = [str(word) for word in argv]
    # kmod and e2fsprogs are in sbin, which Debian leaves out of an ordinary user's PATH.
    program = shutil.which(words[0], path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if not program:
        raise LabError(f"{words[0]} is not installed; run `make packages`")
    ended = subprocess.run(
        [program, *words[1:]], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
    )
    if ended.returncode:
        raise LabError(f"{' '.join(words)} failed:\n{ended.stdout[-2000:]}{ended.stderr[-3000:]}")
    return ended.stdout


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
    """A background program whose output is appended to a log.

    It ends when its starter gets SIGTERM, but outlives a starter that exits in order, as `make lab-up` does.
    A record beside the log lets another process stop it: `Daemon([], log_path).stop()`.
    """

    def __init__(self, argv, log_path, env=None):
        self.argv = [str(word) for word in argv]
        self.log_path = Path(log_path)
        self._record = self.log_path.with_name(self.log_path.name + ".daemon")
        self._env = env
        self._child = None

    @property
    def pid(self):
        """None unless it runs. A stranger that was given the same number later does not count."""
        try:
            pid, birth = self._record.read_text().split()
        except FileNotFoundError:
            return None
        return int(pid) if _birth(pid) == birth else None

    @property
    def running(self):
        return self.pid is not None

    def start(self):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            # Its own session keeps Ctrl-C from reaching it before its owner has cleaned up in order.
            self._child = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env, start_new_session=True
            )
        _own_daemons.append(self._child)
        self._record.write_text(f"{self._child.pid} {_birth(self._child.pid) or 'ended'}")
        return self

    def stop(self, timeout=10):
        """Ask it to end, and kill it after `timeout` seconds; with 0, kill it unasked."""
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
                if timeout:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGTERM)
                if not select.select([process], [], [], timeout)[0]:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    select.select([process], [], [])
        if self._child:
            self._child.wait()
        self._record.unlink(missing_ok=True)


def stop_daemons(folder):
    """End every Daemon that logs below `folder`, the youngest first, whichever process started it."""
    for record in sorted(Path(folder).rglob("*.daemon"), key=lambda file: -file.stat().st_mtime_ns):
        Daemon([], record.with_suffix("")).stop()


def kill_own_daemons():
    """Kill every Daemon that this process has started."""
    for child in _own_daemons:
        child.kill()


def _on_sigterm(number, _frame):
    """SIGTERM skips all clean-up, and does not reach a Daemon, which has its own session."""
    kill_own_daemons()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _birth(pid):
    """The boot and the clock tick in which a live process began."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if fields[0] == "Z" else f"{boot}/{fields[19]}"


signal.signal(signal.SIGTERM, _on_sigterm)
# A fork has started none of its parent's daemons.
os.register_at_fork(after_in_child=_own_daemons.clear)

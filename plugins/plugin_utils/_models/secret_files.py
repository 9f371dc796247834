"""Files for programs that take a secret only from a file. None outlives this process, even if it is killed."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...module_utils._kernel.node import memory_file

_PROCESS, _MEMORY = Path("/proc/self"), "/dev/shm"
# Its input ends when this process closes the pipe or dies.
_REMOVER = 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$@"'


@contextmanager
def secret_file(content: bytes) -> Iterator[Path]:
    """A path that this user's programs can read. On Linux the file is in memory, and in no folder."""
    if _PROCESS.exists():
        with memory_file("secret") as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(content)
            yield _PROCESS.resolve() / "fd" / str(file.fileno())
    else:
        with secret_folder() as folder:
            (folder / "secret").write_bytes(content)
            yield folder / "secret"


@contextmanager
def secret_folder() -> Iterator[Path]:
    """A private folder for a few small files, in memory if the system has a place for that."""
    folder = Path(tempfile.mkdtemp(prefix="baremetal-kmod.", dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None))
    with removed_afterwards(folder):
        yield folder


@contextmanager
def removed_afterwards(*paths: Path) -> Iterator[None]:
    """Ansible ends its workers by signals that run no `finally`, so a process in another session removes them."""
    argv = ["/bin/sh", "-c", _REMOVER, "sh", *map(str, paths)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as remover:
        try:
            yield
        finally:
            remover.communicate(b"\n")  # a fork may hold the pipe open too

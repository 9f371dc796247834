"""A folder on the controller, and how to tell that it has changed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable

from ...module_utils._codec import fingerprint
from ...module_utils._payloads.disk import Disk
from ...module_utils._payloads.selection import select
from ...module_utils._payloads.tree import PayloadRequest

_SECOND = 1_000_000_000


class Folder(Disk):
    def identity(self, request: PayloadRequest) -> str:
        """Changes whenever the answer to the request might."""
        files = select(self, request).files()
        return fingerprint([list(files), stamp(file.origin for file in files.values())])


def stamp(paths: Iterable[str]) -> str:
    """Stands for the files' contents without reading them: no edit can keep a file's change time."""
    found = [os.stat(path) for path in paths]
    # A second edit within one tick of the file system's clock would share that time, so let the tick pass.
    newest = max((status.st_ctime_ns for status in found), default=0)
    tick = _SECOND // 50 if newest % _SECOND else 2 * _SECOND
    age = time.time_ns() - newest
    if abs(age) < tick:
        time.sleep((tick - age) / _SECOND)
    return fingerprint([f"{s.st_dev} {s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}" for s in found])

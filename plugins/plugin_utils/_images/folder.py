"""A folder on the controller that is laid out like an image. Only the parts that are asked for are read."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable, Sequence

from ...module_utils._codec import fingerprint
from ...module_utils._drivers.model import Blob
from .cache import Cache
from .selection import select
from .streams import chunks
from .tree import Kind, Node, Request

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}
_SECOND = 1_000_000_000


class Folder:
    def __init__(self, cache: Cache, path: str) -> None:
        self._cache = cache
        self._root = _OnDisk(Kind.FOLDER, origin=path)

    def identity(self, request: Request) -> str:
        files = select(self, request).files()
        return fingerprint([list(files), stamp(file.origin for file in files.values())])

    def root(self, request: Request) -> Node:
        return self._root

    def fetch(self, files: Sequence[Node]) -> list[Blob]:
        blobs = []
        for file in files:
            with open(file.origin, "rb") as content:
                blobs.append(self._cache.put(chunks(content)))
        return blobs


class _OnDisk(Node):
    __slots__ = ()

    def _list(self) -> dict[str, Node]:
        children: dict[str, Node] = {}
        with os.scandir(self.origin) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                kind = _KINDS.get(stat.S_IFMT(status.st_mode), Kind.SPECIAL)
                link = os.readlink(entry.path) if kind == Kind.LINK else ""
                children[entry.name] = _OnDisk(kind, link, status.st_size, entry.path)
        return children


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

"""A source folder on the controller: which of its files count, their digest, and a copy for a builder."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ....module_utils._codec import fingerprint
from ....module_utils._errors import KmodError
from ..cache import Cache, sha256_of

MOST_FILES = 100_000
MOST_BYTES = 2 * 2**30
_NEVER = (".git", ".hg", ".svn", ".DS_Store", "._*")
# What an earlier `make` left is for another kernel. Without its .cmd file, kbuild compiles an object again.
_LEFTOVERS = ("*.ko", "*.ko.[gx]z", "*.ko.zst", ".*.cmd", "*.mod", "*.mod.[co]", "modules.order", ".tmp_versions")


@dataclass(frozen=True)
class SourceTree:
    folder: Path
    entries: dict[str, os.stat_result]  # by relative path; a folder comes before what is in it

    @classmethod
    def read(cls, folder: Path, compiled: bool) -> SourceTree:
        """A tree that is not `compiled` by us is a Dockerfile's context, which may well hold finished modules."""
        entries, size = {}, 0
        try:
            for path, status in _walk(folder, "", _NEVER + (_LEFTOVERS if compiled else ())):
                entries[path], size = status, size + status.st_size
                if len(entries) > MOST_FILES or size > MOST_BYTES:
                    raise KmodError(f"the source {folder} has over {MOST_FILES} files or 2 GiB; name a narrower folder")
        except OSError as error:
            raise KmodError(f"cannot read the source {error.filename}: {error.strerror}") from None
        if compiled and not entries.keys() & {"dkms.conf", "Kbuild", "Makefile"}:
            inner = [path for path in entries if path.endswith(("/dkms.conf", "/Kbuild", "/Makefile"))]
            hint = f"; did you mean {(folder / min(inner, key=len)).parent}?" if inner else ""
            raise KmodError(f"the source {folder} has no dkms.conf, Kbuild or Makefile{hint}")
        return cls(folder, entries)

    def digest(self, cache: Cache) -> str:
        """Of names, contents and the right to execute. Times and owners differ from one checkout to the next."""
        stamps = [(path, one.st_ino, one.st_size, one.st_ctime_ns) for path, one in self.entries.items()]
        key = ("source", str(self.folder), fingerprint(stamps))
        if (digest := cache.read(*key)) is None:
            files = [(path, status) for path, status in self.entries.items() if not stat.S_ISDIR(status.st_mode)]
            digest = fingerprint([(path, *self._content(path, status)) for path, status in files])
            cache.write(digest, *key)
        return str(digest)

    def copy(self, destination: Path) -> None:
        destination.mkdir()
        for path, status in self.entries.items():
            if stat.S_ISDIR(status.st_mode):
                (destination / path).mkdir()
            else:
                shutil.copy2(self.folder / path, destination / path, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    (destination / path).chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)

    def _content(self, path: str, status: os.stat_result) -> tuple[str, str]:
        if stat.S_ISLNK(status.st_mode):
            return "link", os.readlink(self.folder / path)
        try:
            digest = sha256_of(self.folder / path)
        except OSError as error:
            raise KmodError(f"cannot read the source {error.filename}: {error.strerror}") from None
        return "program" if status.st_mode & stat.S_IXUSR else "file", digest


def _walk(root: Path, below: str, ignored: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    for name in sorted(os.listdir(root / below)):
        path = os.path.join(below, name)
        if any(fnmatchcase(name, pattern) for pattern in ignored):
            continue
        status = (root / path).lstat()
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(root / path)
            if os.path.isabs(target) or not Path(os.path.realpath(root / path)).is_relative_to(root.resolve()):
                raise KmodError(f"the link {root / path} leads to {target}, which a builder will not have")
        if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield path, status
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(root, path, ignored)

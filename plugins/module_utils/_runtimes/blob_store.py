"""A folder on the node that holds an image's files by digest while they are looked at."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import re
import zlib
from functools import partial
from pathlib import Path
from typing import IO, Any, Iterable, Iterator

from .._errors import KmodError
from .._kernel.node import Node
from .._payloads import limits
from .._payloads.disk import CHUNK
from .._store.model import Blob
from .programs import run


class NodeBlobStore:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node, self._folder = node, folder

    def path(self, blob: Blob) -> Path:
        return self._folder / blob.digest

    def put(self, chunks: Iterable[bytes]) -> Blob:
        digest, temporary = hashlib.sha256(), self._folder / "new"
        with temporary.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            blob = Blob(digest.hexdigest(), file.tell())
        temporary.replace(self.path(blob))
        return blob

    @contextlib.contextmanager
    def unpacking(self, blob: Blob) -> Iterator[Iterable[bytes] | None]:
        with self.path(blob).open("rb") as file:
            magic = file.read(4)
        if magic.startswith(b"\x1f\x8b"):
            with gzip.open(self.path(blob)) as packed:
                yield _chunks(packed, zlib.error)
        elif magic == b"\xfd7zX":
            import lzma  # not every Python has it

            with lzma.open(self.path(blob)) as packed_with_xz:
                yield _chunks(packed_with_xz, lzma.LZMAError)
        elif magic == b"\x28\xb5\x2f\xfd":
            plain, zstd = self._folder / "plain", self._node.program("zstd")
            # zstd has no limit for its output, so a trial that writes nothing tells the size first.
            sizes = re.findall(r": (\d+) bytes", run(self._node, [zstd, "-tv", str(self.path(blob))]))
            limits.check_module(max(map(int, sizes), default=0))
            run(self._node, [zstd, "-dqf", "-o", str(plain), str(self.path(blob))])
            with plain.open("rb") as file:
                yield _chunks(file, EOFError)
        else:
            yield None


def _chunks(stream: IO[bytes] | Any, damage: type[Exception]) -> Iterator[bytes]:
    try:
        yield from iter(partial(stream.read, CHUNK), b"")
    except (damage, EOFError, gzip.BadGzipFile) as error:
        raise KmodError(f"it is damaged or truncated ({error})") from None

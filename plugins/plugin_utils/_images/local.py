"""Sources on the controller's disk: what kind each is, told by its content."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...module_utils._errors import KmodError
from ...module_utils._payloads import limits
from .._models.source import Source
from .errors import ImageNotFoundError
from .folder import Folder, stamp
from .layers import Archive, Layer, Stack
from .pulling import Puller

_DOCKER_MEMBER = re.compile(r"repositories|oci-layout|(sha256:)?[0-9a-f]{64}(\.json)?")


def open_local(puller: Puller, source: Source, machine: str) -> Folder | Stack:
    cache = puller.cache
    transport, path, tag = _parts(source)
    if os.path.isdir(path):
        if not os.path.isfile(f"{path}/oci-layout"):
            if transport:
                raise KmodError("the folder is not an OCI layout; give a plain folder as `path`")
            return Folder(cache, path)
        # The index names all else by digest.
        kind, key = "oci", stamp([f"{path}/index.json"])
    elif os.path.isfile(path):
        archive = Archive(cache, Path(path), key := stamp([path]))
        kind = _kind_of(puller, archive, source.firmware, transport)
        if not kind:
            if transport:
                raise KmodError("the file is not an OCI or docker archive; give a plain tarball as `path`")
            return Stack([archive])
    else:
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            raise ImageNotFoundError("no such file or folder on the controller") from None
        raise KmodError("it is neither a file nor a folder")
    return Stack([Layer(cache, blob) for blob in puller.from_disk(kind, path, tag, key, machine)])


def _parts(source: Source) -> tuple[str, str, str]:
    """Transport, path, and the name of one image among several."""
    if not source.image:
        return "", source.path or "", ""
    transport, __, rest = source.image.partition(":")
    path, __, tag = (rest, "", "") if os.path.exists(rest) else rest.partition(":")
    return transport, path, tag


def _kind_of(puller: Puller, archive: Archive, firmware: str | None, stated: str) -> str:
    """skopeo's transport for an archive; empty for a plain tarball. Listing it also vets its paths and size."""
    with puller.cache.lock("kinds", archive.key):
        kinds: list[str] | None = puller.cache.read("kinds", archive.key)
        if kinds is None:
            top = {entry.path.partition("/")[0] for entry in archive.entries(limits.SizeCounter(), firmware)}
            kinds = ["docker-archive"] if "manifest.json" in top and any(map(_DOCKER_MEMBER.fullmatch, top)) else []
            kinds += ["oci-archive"] if {"oci-layout", "index.json"} <= top else []
            puller.cache.write(kinds, "kinds", archive.key)
    return stated if stated in kinds else next(iter(kinds), "")

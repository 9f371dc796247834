"""From one OCI layout to another, whose image has one more layer: the signed modules."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ....module_utils._errors import KmodError
from ....module_utils._kernel.names import name_of_file
from ....module_utils._payloads import limits
from ....module_utils._payloads.selection import listed, select
from ....module_utils._payloads.tree import EntryKind, PayloadRequest, TreeEntry, TreePath, resolve
from ....module_utils._store.model import Blob
from ..cache import Cache
from ..layers import Layer, Stack
from ..streams import chunks
from . import globs, modules

Document = dict[str, Any]

_OCI_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
_DOCKER_LAYER = "application/vnd.docker.image.rootfs.diff.tar.gzip"
_HISTORY = {"created_by": "baremetal.kmod: sign kernel modules"}


def sign_layout(
    source: Path, target: Path, patterns: Sequence[str], dir_name: str, kernel: str, make_message: modules.MakeMessage
) -> list[str]:
    """Returns the paths that it signed: without patterns, the kernel's every module. `index.json` is written last."""
    entry, manifest, config = _read_image(source)
    blobs = target / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target) as scratch, (cache := Cache(Path(scratch))).opened():
        layers = [_take(cache, source, layer) for layer in manifest["layers"]]
        stack = Stack([Layer(cache, blob) for blob in layers])
        files = dict(sorted(_chosen(stack, patterns, dir_name, kernel)))
        for path, node in files.items():
            limits.check_file(path, node.size)
        contents = zip(files, stack.fetch(list(files.values())), strict=True)
        added, diff_id = _pack(cache, _signed(cache, contents, make_message))

        config["rootfs"]["diff_ids"].append(diff_id)
        # History that does not count every layer is refused by some runtimes, and none at all by none.
        if config.get("history"):
            config["history"].append(_HISTORY | ({"created": config["created"]} if "created" in config else {}))
        kind = _DOCKER_LAYER if "docker" in entry.get("mediaType", "") else _OCI_LAYER
        manifest["layers"].append(_described({"mediaType": kind}, added))
        config_blob = cache.put([_encoded(config)])
        manifest["config"] = _described(manifest["config"], config_blob)
        manifest_blob = cache.put([_encoded(manifest)])
        for blob in {*layers, added, config_blob, manifest_blob}:
            cache.path(blob).replace(blobs / blob.digest)
    (target / "oci-layout").write_bytes(_encoded({"imageLayoutVersion": "1.0.0"}))
    (target / "index.json").write_bytes(_encoded({"schemaVersion": 2, "manifests": [_described(entry, manifest_blob)]}))
    return list(files)


def _read_image(source: Path) -> tuple[Document, Document, Document]:
    """The index's entry, the manifest and the configuration."""
    try:
        manifest = json.loads((source / "index.json").read_bytes())
        entry: Document = {}
        for __ in range(3):
            if "manifests" in manifest:
                if len(manifest["manifests"]) != 1:
                    raise KmodError(f"it holds {len(manifest['manifests'])} images, and one is signed at a time")
                (inner,) = manifest["manifests"]
                entry = inner | ({"annotations": entry["annotations"]} if "annotations" in entry else {})
                manifest = json.loads(_blob_path(source, entry).read_bytes())
        config = json.loads(_blob_path(source, manifest["config"]).read_bytes())
        if len(config["rootfs"]["diff_ids"]) != len(manifest["layers"]):
            raise KmodError("it is damaged: its configuration and its manifest count their layers differently")
        for layer in manifest["layers"]:
            _blob_path(source, layer).stat()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise KmodError(f"it is not a whole OCI image ({type(error).__name__}: {error})") from None
    return entry, manifest, config


def _blob_path(layout: Path, descriptor: Document) -> Path:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", descriptor["digest"]):
        raise ValueError("a digest is not SHA-256")
    return layout / "blobs" / str(descriptor["digest"]).replace(":", "/")


def _take(cache: Cache, source: Path, descriptor: Document) -> Blob:
    with _blob_path(source, descriptor).open("rb") as file:
        blob = cache.put(chunks(file))
    if descriptor["digest"] != f"sha256:{blob.digest}":
        raise KmodError(f"its layer {descriptor['digest'][:19]} is damaged")
    return blob


def _chosen(stack: Stack, patterns: Sequence[str], dir_name: str, kernel: str) -> list[tuple[str, TreeEntry]]:
    """Files by their link-free paths, so that links stay links and lead to the signed file."""
    request = PayloadRequest(dir_name, kernel, ("*",), None)
    top, places = TreePath(stack.root(request)), []
    if not patterns:
        selection = select(stack, request)
        paths = (resolve(top, f"{selection.folder}/{path}") for path in selection.modules)
        places = [place for place in paths if isinstance(place, TreePath)]
        if not places:
            raise KmodError(f"it has no module to sign in {selection.folder}")
    for pattern in patterns:
        found = globs.expand(top, pattern)
        fitting = [place for path, place in found.items() if place.node.kind == EntryKind.FILE and name_of_file(path)]
        if not fitting:
            what = f"no module, only {listed(found)}" if found else "nothing"
            held = listed(_modules_below(top)) or "none"
            raise KmodError(f"'{pattern}', among the files to sign, matches {what}. The image's modules are: {held}")
        places += fitting
    return list({place.path: place.node for place in places}.items())


def _modules_below(top: TreePath) -> Iterator[str]:
    pending = [top]
    while pending:
        place = pending.pop()
        pending += map(place.child, place.node.children)
        if place.node.kind == EntryKind.FILE and name_of_file(place.path):
            yield place.path


def _signed(
    cache: Cache, files: Iterable[tuple[str, Blob]], make_message: modules.MakeMessage
) -> Iterator[tuple[str, bytes]]:
    for path, blob in files:
        try:
            yield path, modules.signed(cache.path(blob).read_bytes(), make_message)
        except KmodError as error:
            raise KmodError(f"{path}: {error}") from None


def _pack(cache: Cache, files: Iterable[tuple[str, bytes]]) -> tuple[Blob, str]:
    """A layer with no time or owner in it, and the digest of its tar."""
    plain, packed = (cache.scratch() / name for name in ("tar", "gz"))
    with tarfile.open(plain, "w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for path, content in files:
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    digest = hashlib.sha256()
    with plain.open("rb") as tar, packed.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as stream:
        for chunk in chunks(tar):
            digest.update(chunk)
            stream.write(chunk)
    with packed.open("rb") as result:
        return cache.put(chunks(result)), f"sha256:{digest.hexdigest()}"


def _described(descriptor: Document, blob: Blob) -> Document:
    kept = {name: value for name, value in descriptor.items() if name not in ("data", "urls")}
    return kept | {"digest": f"sha256:{blob.digest}", "size": blob.size}


def _encoded(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()

"""What a builder must not be handed: a Dockerfile may copy it into the image, and a Job runs on a node."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from pathlib import Path

from ....module_utils._errors import KmodError
from ... import _spec
from ..._images.building import BuildRequest
from ..._spec.schema.files import MOST_BYTES, find_path
from .inputs import ImageInputs


def check_places(inputs: ImageInputs, request: BuildRequest) -> None:
    """Reads no key."""
    sign, registries = inputs.resolved.sign or _spec.Sign(), inputs.registries
    if sign.key_secret in request.secrets:
        raise KmodError(f"the Secret {sign.key_secret} holds the signing key, so a build cannot be given it")
    places = (
        ("the signing key", sign.key),
        ("the signing key", inputs.keys.key),
        ("the registry auth file", registries.auth_file),
        ("the cache", str(registries.cache.folder)),
    )
    for what, place in places:
        try:
            path = find_path(place.strip(), inputs.keys.search).resolve(strict=True) if place else None
        except (ValueError, OSError):
            continue
        if path and request.tree and path.is_relative_to(request.tree.folder.resolve()):
            raise KmodError(f"{what} {path} is inside build.source, which the builder gets; move it out")


def check_contents(inputs: ImageInputs, request: BuildRequest) -> None:
    if signer := inputs.signer:
        for what in (what for what, content in _contents(request) if signer.is_in(content)):
            raise KmodError(f"{what} holds the signing key, which a builder must not get; keep it out of the build")


def _contents(request: BuildRequest) -> Iterator[tuple[str, bytes]]:
    for name, entries in request.secrets.items():
        yield from ((f"the Secret {name}", content) for content in entries.values())
    for name, value in request.args.items():
        yield f"the build argument {name}", value.encode(errors="replace")
    if isinstance(request.method, str):
        yield "the Dockerfile", request.method.encode(errors="replace")
    if request.tree:
        for name, status in request.tree.entries.items():
            if stat.S_ISREG(status.st_mode) and status.st_size <= MOST_BYTES:
                yield str(path := Path(request.tree.folder, name)), path.read_bytes()

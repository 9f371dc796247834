"""Image references and paths, as templates and once expanded."""

from __future__ import annotations

import re

from ..schema.problems import shown
from ..schema.types import Text
from .names import printable
from .variables import sample

_TRANSPORTS = ("oci", "oci-archive", "docker-archive")
_HOST = r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REPOSITORY = re.compile(rf"(?:{_HOST}/)?{_COMPONENT}(?:/{_COMPONENT})*")
_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")


def split_archive(image: str) -> tuple[str, str, str] | None:
    """The transport, the path and what follows it (empty, or from its colon on); None for an image in a registry."""
    transport, colon, rest = image.partition(":")
    if not colon or transport not in _TRANSPORTS:
        return None
    path, colon, reference = rest.partition(":")
    return transport, path, colon + reference


def tag_of(image: str) -> str | None:
    __, colon, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    return tag if colon else None


def check_image(image: str, written: str) -> None:
    """Raises ValueError, quoting the image as `written`."""
    if archive := split_archive(image):
        if not archive[1]:
            raise ValueError(f"a path must follow {archive[0]}:")
        return
    if re.search(r"@.*/", image):
        raise ValueError("an image's name cannot hold a user or password; use a pull secret or an auth file")
    if fault := _fault(image):
        raise ValueError(f"'{shown(written)}' {fault}")


def _fault(image: str) -> str | None:
    name, at, digest = image.partition("@")
    tag = tag_of(image)
    repository = name if tag is None else name.removesuffix(f":{tag}")
    if "://" in image:
        return "is a URL; write HOST/NAME:TAG, with no scheme"
    if image.startswith(("/", ".", "~")):
        return "is a path; put oci:, oci-archive: or docker-archive: before it, or use a native entry's `path`"
    if tag is None and not at:
        return "has no tag or digest; end it with :TAG or @sha256:DIGEST"
    if at and not _DIGEST.fullmatch(digest):
        return "has a malformed digest; sha256: takes 64 lower-case hex digits"
    if tag is not None and not _TAG.fullmatch(tag):
        return "has a malformed tag; a tag is up to 128 letters, digits, '_', '.' and '-', not starting with . or -"
    if len(repository) > 255 or not _REPOSITORY.fullmatch(repository):
        return "has a malformed name; after the host come lower-case letters and digits, joined by / . _ or -"
    return None


def _image_template(text: str) -> str:
    image = printable(text.strip()).removeprefix("docker://")
    check_image(sample(image), image)
    return image


def _path_template(text: str) -> str:
    if "://" in text:
        raise ValueError("is a URL; give a folder or an archive on the controller")
    if not sample(printable(text)):
        raise ValueError("expands to nothing")
    return text


IMAGE = Text().then(_image_template)
PATH = Text().then(_path_template)

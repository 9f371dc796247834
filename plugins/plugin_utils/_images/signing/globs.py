"""Patterns as ash expands them, over an image's tree."""

import fnmatch
import re
import string

from ....module_utils._errors import KmodError
from ....module_utils._payloads.tree import EntryKind, TreePath, resolve

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "digit": string.digits,
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_PIECE = re.compile(r"\\(?P<escaped>.)|\[(?P<negated>[!^]?+)(?P<members>\]?+(?:\[:[a-z]+:\]|[^\]])*+)\]", re.S)


def expand(top: TreePath, pattern: str) -> dict[str, TreePath]:
    """Each path that matches, and what it leads to. Links that lead out of the image match nothing."""
    found = {"": top}
    for part in filter(None, pattern.split("/")):
        step: dict[str, TreePath] = {}
        # Through links, many paths can lead to one folder; it is listed once.
        for path, folder in {place.path: (path, place) for path, place in found.items()}.values():
            for name in _names(folder, part):
                if isinstance(place := resolve(folder, name), TreePath):
                    step[f"{path}/{name}"] = place
        found = step
    return found


def matches(name: str, part: str) -> bool:
    if name.startswith(".") and not part.startswith((".", "\\.")):
        return False
    return fnmatch.fnmatchcase(name, _PIECE.sub(_for_fnmatch, part))


def _names(folder: TreePath, part: str) -> list[str]:
    if folder.node.kind != EntryKind.FOLDER:
        return []
    return [part] if part in (".", "..") else [name for name in sorted(folder.node.children) if matches(name, part)]


def _for_fnmatch(piece: re.Match[str]) -> str:
    """fnmatch lacks the backslash, `[^...]` and named classes."""
    if escaped := piece["escaped"]:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    members = re.sub(r"\[:([a-z]+):\]", _members, piece["members"])
    return f"[!{members}]" if piece["negated"] else f"[{members}]"


def _members(named: re.Match[str]) -> str:
    if named[1] not in _CLASSES:
        raise KmodError(f"{named[0]} is not a class of characters; there are {', '.join(_CLASSES)}")
    return _CLASSES[named[1]]

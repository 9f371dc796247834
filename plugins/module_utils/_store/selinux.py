"""File labels, on a node that has SELinux."""

from __future__ import annotations

from typing import Sequence

from .._errors import KmodError
from .._kernel.node import Node
from .layout import OBJECTS

_ENFORCE = "/sys/fs/selinux/enforce"


def label_objects(node: Node) -> None:
    """The kernel loads only a file of this type. Done before every change and boot, since a relabel undoes it."""
    if node.exists(_ENFORCE) and node.exists(OBJECTS):
        _label(node, "chcon", ["-R", "-t", "modules_object_t", node.at(OBJECTS)])


def restore_labels(node: Node, paths: Sequence[str]) -> None:
    present = [node.at(path) for path in paths if node.exists(path)] if node.exists(_ENFORCE) else []
    for start in range(0, len(present), 200):
        if node.find_program("restorecon"):
            _label(node, "restorecon", present[start : start + 200])


def _label(node: Node, program: str, arguments: Sequence[str]) -> None:
    result = node.run([node.program(program), *arguments], node.timeout)
    if result.code != 0 and node.read(_ENFORCE) == "1":
        raise KmodError(f"SELinux is enforcing, and {program} could not label our files: {result.tail(1)}")

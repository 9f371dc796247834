"""This very code, as a zip beside the store: one implementation serves Ansible, the boot and a detached swap."""

from __future__ import annotations

import functools
import importlib
import io
import os
import pkgutil
import sys
from typing import Iterator

from .._kernel.node import Node
from . import files, layout, store

_PACKAGE = "baremetal_kmod"
_MAIN = f"import sys\nfrom {_PACKAGE}._drivers.cli import main\nsys.exit(main(sys.argv[1:]))\n"
_TOP = __name__.rsplit(".", 2)[0]
_PARTS = ("_kernel", "_kubelet", "_drivers")


def command(*arguments: str) -> list[str]:
    # The plain name outlives an upgrade of the distribution's Python; the versioned one does not.
    plain = "/usr/bin/python3"
    same = os.path.realpath(plain) == os.path.realpath(sys.executable)
    return [plain if same else sys.executable, "-I", "-S", layout.RUNTIME, *arguments]


def is_installed(node: Node) -> bool:
    return node.read_bytes(layout.RUNTIME) == archive()


def install(node: Node) -> None:
    if not is_installed(node):
        store.make_folders(node, layout.STORE)
        temporary = files.beside(layout.RUNTIME, "new")
        with open(node.at(temporary), "wb") as file:
            file.write(archive())
        files.sync(node, temporary)
        os.replace(node.at(temporary), node.at(layout.RUNTIME))
        files.sync(node, layout.STORE)


def is_running() -> bool:
    """Whether this process runs from the zip, which it then has no reason to check or rewrite."""
    return _TOP == _PACKAGE


@functools.lru_cache(maxsize=None)
def archive() -> bytes:
    """The same sources give the same bytes."""
    import zipfile  # slow to import, and a boot never needs it

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
        for folder in ("", *(f"{part}/" for part in _PARTS)):
            zipped.writestr(zipfile.ZipInfo(f"{_PACKAGE}/{folder}__init__.py"), "")
        for package, name in _sources():
            path = "/".join(filter(None, (_PACKAGE, package[len(_TOP) + 1 :], name)))
            # The top package has no __init__.py to be found by, except in the zip that Ansible makes.
            anchor = f"{_TOP}._errors" if package == _TOP else package
            zipped.writestr(zipfile.ZipInfo(path), pkgutil.get_data(anchor, name) or b"")
    return buffer.getvalue()


def _sources() -> Iterator[tuple[str, str]]:
    yield from ((_TOP, name) for name in ("_codec.py", "_errors.py"))
    for part in _PARTS:
        package = importlib.import_module(f"{_TOP}.{part}")
        names = sorted(found.name for found in pkgutil.iter_modules(package.__path__))
        yield from ((package.__name__, f"{name}.py") for name in names)

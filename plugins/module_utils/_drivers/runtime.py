"""This very code, as a zip beside the store: one implementation serves Ansible, the boot and a detached swap."""

from __future__ import annotations

import functools
import importlib
import io
import os
import pkgutil
import sys
from typing import Any, Iterator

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
        for name in _modules():
            zipped.writestr(zipfile.ZipInfo(f"{_PACKAGE}/{name.replace('.', '/')}.py"), _source(f"{_TOP}.{name}"))
    return buffer.getvalue()


def _modules() -> Iterator[str]:
    yield from ("_codec", "_errors")
    for part in _PARTS:
        package = importlib.import_module(f"{_TOP}.{part}")
        yield from sorted(f"{part}.{found.name}" for found in pkgutil.iter_modules(package.__path__))


def _source(name: str) -> bytes:
    module: Any = importlib.import_module(name)
    return bytes(module.__loader__.get_data(module.__file__))

"""This very code, as a zip beside the store: one implementation serves Ansible, the boot and a detached swap."""

from __future__ import annotations

import functools
import hashlib
import importlib
import io
import os
import sys
from typing import Iterator

from .._bytecode import GENERATED, PACKAGE, TOP, compiled, generated, sent, source
from .._kernel.node import Node
from .._store import files, layout, store

_MAIN = f"""\
import gc, sys
gc.disable()
from {PACKAGE}._bytecode import start_runtime
start_runtime(__loader__.get_data)
from {PACKAGE}._commands.cli import main
gc.freeze()
gc.enable()
sys.exit(main(sys.argv[1:]))
"""
_SEAL = 64
# The runtime never imports these, but each execution of `kmod_agent` does.
_ONLY_CACHED = ("_entry", "_inspection", "_agent")
_PARTS = (
    "_kernel",
    "_kubelet",
    "_devices",
    "_store",
    "_transaction",
    "_systemd",
    "_observe",
    "_plan",
    "_checks",
    "_metrics",
    "_commands",
)


def command(*arguments: str) -> list[str]:
    # The plain name outlives an upgrade of the distribution's Python; the versioned one does not.
    plain = "/usr/bin/python3"
    same = os.path.realpath(plain) == os.path.realpath(sys.executable)
    return [plain if same else sys.executable, "-I", "-S", layout.RUNTIME, *arguments]


def is_installed(node: Node) -> bool:
    content = node.read_bytes(layout.RUNTIME)
    return content is not None and _is_sealed(content)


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
    return TOP == PACKAGE


@functools.lru_cache(maxsize=None)
def archive() -> bytes:
    """Each source with its bytecode. The zip's comment is its seal."""
    import zipfile  # slow to import, and a boot never needs it

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, text in _sources().items():
            zipped.writestr(zipfile.ZipInfo(name), text)
            zipped.writestr(zipfile.ZipInfo(f"{name}c"), compiled(name, text))
        for path in filter(sent.__contains__, _ONLY_CACHED):
            zipped.writestr(zipfile.ZipInfo(f"{PACKAGE}/{path}.pyc"), compiled(f"{PACKAGE}/{path}.py", sent[path]))
        zipped.writestr(zipfile.ZipInfo(GENERATED), generated())
        zipped.comment = bytes(_SEAL)
    body = buffer.getvalue()[:-_SEAL]
    return body + _seal(body)


@functools.lru_cache(maxsize=1)
def _is_sealed(content: bytes) -> bool:
    """Compiling twice need not give the same bytes, so a zip is judged by its seal, not by making it again."""
    return content[-_SEAL:] == _seal(content[:-_SEAL])


def _seal(body: bytes) -> bytes:
    """It holds only for these sources, this Python's bytecode and an undamaged file."""
    from importlib.util import MAGIC_NUMBER

    digest = hashlib.sha256(MAGIC_NUMBER)
    for name, text in _sources().items():
        digest.update(b"%s %d %s" % (name.encode(), len(text), text))
    digest.update(body)
    return digest.hexdigest().encode()


@functools.lru_cache(maxsize=None)
def _sources() -> dict[str, bytes]:
    packages = {f"{PACKAGE}/{folder}__init__.py": b"" for folder in ("", *(f"{part}/" for part in _PARTS))}
    return {"__main__.py": _MAIN.encode(), **packages, **{f"{PACKAGE}/{path}.py": source(path) for path in _paths()}}


def _paths() -> Iterator[str]:
    yield from ("_bytecode", "_codec", "_errors")
    for part in _PARTS:
        yield from sorted(f"{part}/{name}" for name in _names_in(part) if name != "__init__")


def _names_in(part: str) -> list[str]:
    if sent:
        return [name for folder, name in map(os.path.split, sent) if folder == part]
    import pkgutil

    return [found.name for found in pkgutil.iter_modules(importlib.import_module(f"{TOP}.{part}").__path__)]

"""How this code reaches a node, and is spared compiling there.

The controller packs the sources into one argument of `kmod_agent`. Left to Ansible, every run would parse them all to
find their imports, and every execution would compile them twice.

The code that runs is always the code that was sent. The installed runtime is only a cache: its bytecode for a file is
taken if this very Python made it from this very source.
"""

from __future__ import annotations

import binascii
import contextlib
import functools
import importlib
import marshal
import os
import sys
import zlib
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER, source_hash
from types import CodeType, ModuleType
from typing import Any, Callable

PACKAGE = "baremetal_kmod"
TOP = __name__.rpartition(".")[0]
# For tests and benchmarks: a folder that stands in for the machine. Programs are then taken from it too.
ROOT_VARIABLE = "BAREMETAL_KMOD_ROOT"
# PEP 552's unchecked pyc. Another Python passes over it, and reads the source beside it.
_UNCHECKED = (1).to_bytes(4, "little")
_HEADER = 16
RUNTIME = "/var/lib/baremetal-kmod/runtime.zip"  # as in _drivers.layout, which may not be imported from here
GENERATED = f"{PACKAGE}/generated.bin"
sent: dict[str, bytes] = {}  # by path, on a node that `kmod_agent` runs on
_generated: dict[str, CodeType] = {}


def packed() -> str:
    """On the controller: all the sources, for `unpack`."""
    top = os.path.dirname(__file__)
    files = (os.path.join(folder, name) for folder, __, names in os.walk(top) for name in names if name.endswith(".py"))
    paths = sorted(os.path.relpath(file, top)[: -len(".py")] for file in files)
    content = b"\0".join(part for path in paths for part in (path.encode(), source(path)))
    return binascii.b2a_base64(zlib.compress(content), newline=False).decode()


def unpack(text: str) -> None:
    """On the node: makes those sources the ones that are imported."""
    parts = zlib.decompress(binascii.a2b_base64(text)).split(b"\0")
    sent.update((path.decode(), code) for path, code in zip(parts[::2], parts[1::2]))
    sys.meta_path.insert(0, _Importer())
    reuse_generated(lambda: _installed().read(GENERATED))


def start_runtime(read: Callable[[str], bytes]) -> None:
    """In the installed runtime, before its other imports. `read` gives a member of the zip."""
    sys.meta_path.insert(0, _RuntimeImporter(read))
    if "inspect" not in sys.modules:
        sys.modules["inspect"] = _Inspect("inspect")
        try:
            importlib.import_module("dataclasses")
        finally:
            if isinstance(sys.modules.get("inspect"), _Inspect):
                del sys.modules["inspect"]
    reuse_generated(lambda: read(GENERATED))


def source(path: str) -> bytes:
    """`path` is below module_utils, without `.py`."""
    if sent:
        return sent[path]
    loader: Any = __spec__.loader
    file = os.path.join(os.path.dirname(__file__), f"{path}.py")
    if hasattr(loader, "archive"):  # a zip
        return bytes(loader.get_data(file))
    with open(file, "rb") as opened:
        return opened.read()


@functools.lru_cache(maxsize=None)
def compiled(name: str, text: bytes) -> bytes:
    """The pyc of a source that is called `name` in the runtime."""
    header = MAGIC_NUMBER + _UNCHECKED + source_hash(text)
    with contextlib.suppress(Exception):  # a cache may be missing, or damaged in any way
        found: bytes = _installed().read(f"{name}c")
        if found.startswith(header):
            return found
    return header + marshal.dumps(compile(text, name, "exec", dont_inherit=True, optimize=0))


def generated() -> bytes:
    """The runtime's file GENERATED: the methods that `dataclasses` has written so far, compiled."""
    return MAGIC_NUMBER + marshal.dumps(_generated)


def reuse_generated(read: Callable[[], bytes]) -> None:
    """`dataclasses` writes six methods for each class and compiles them at every start, which is a third of ours.

    It is given an `exec` that remembers the code of each text. A Python that does not call it only loses the gain.
    """
    import dataclasses

    with contextlib.suppress(Exception):
        content = read()
        if content.startswith(MAGIC_NUMBER):
            _generated.update(marshal.loads(content[len(MAGIC_NUMBER) :]))

    def execute(text: str, *scopes: Any) -> None:
        if text not in _generated:
            _generated[text] = compile(text, "<string>", "exec", dont_inherit=True)
        exec(_generated[text], *scopes)

    vars(dataclasses)["exec"] = execute


@functools.lru_cache(maxsize=None)
def _installed() -> Any:
    import zipfile  # slow to import, and a boot never needs it

    return zipfile.ZipFile(os.environ.get(ROOT_VARIABLE, "") + RUNTIME)


def _path(module: str) -> str:
    path = module[len(TOP) + 1 :].replace(".", "/")
    return path if path in sent else f"{path}/__init__"


class _Inspect(ModuleType):
    """`inspect` as the runtime's `dataclasses` sees it. Making up docstrings with the real one is 7% of a boot unit."""

    def signature(self, *__: object, **___: object) -> str:
        return ""

    def get_annotations(self, kind: type) -> dict[str, Any]:
        return dict(vars(kind).get("__annotations__", {}))

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get("inspect") is self:
            del sys.modules["inspect"]
        return getattr(importlib.import_module("inspect"), name)


class _Importer:
    def find_spec(self, name: str, *__: object) -> ModuleSpec | None:
        if not name.startswith(f"{TOP}.") or _path(name) not in sent:
            return None
        return ModuleSpec(name, self, is_package=_path(name).endswith("/__init__"))  # type: ignore[arg-type]

    def create_module(self, __: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = _path(module.__name__)
        exec(marshal.loads(compiled(f"{PACKAGE}/{path}.py", source(path))[_HEADER:]), vars(module))

    def get_source(self, name: str) -> str:
        return source(_path(name)).decode()


class _RuntimeImporter:
    """zipimport reads and unmarshals every module twice. It keeps the packages, and all of another Python's."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read

    def find_spec(self, name: str, *__: object) -> ModuleSpec | None:
        with contextlib.suppress(OSError):
            pyc = self._read(f"{name.replace('.', '/')}.pyc") if name.startswith(f"{PACKAGE}.") else b""
            if pyc.startswith(MAGIC_NUMBER):
                return ModuleSpec(name, self, loader_state=pyc)  # type: ignore[arg-type]
        return None

    def create_module(self, __: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(marshal.loads(module.__spec__.loader_state[_HEADER:]), vars(module))

    def get_source(self, name: str) -> str:
        return self._read(f"{name.replace('.', '/')}.py").decode()

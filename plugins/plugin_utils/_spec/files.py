"""Finding the files that the input names, and reading them as text."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...module_utils._errors import KmodError
from .problems import shown

MOST_BYTES = 8 * 2**20
MOST_FILES = 2_000

Read = Callable[[Path], bytes]

_SUFFIXES = (".yaml", ".yml", ".json")
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def find_path(text: str, search: Sequence[Path]) -> Path:
    """An absolute path is taken as it is, and so is any path if there is nowhere to search. Raises ValueError."""
    path = Path(os.path.expanduser(text))
    if path.is_absolute() or not search:
        return path
    for folder in search:
        if os.path.exists(folder / path):
            return (folder / path).absolute()
    raise ValueError(f"'{shown(text)}' is not in {' or '.join(dict.fromkeys(map(str, search)))}")


def files_below(folder: Path) -> list[Path]:
    """The YAML and JSON files at any depth, in order of name, without hidden ones. Raises ValueError."""
    found = []
    for file in _walk(folder):
        if file.suffix.lower() in _SUFFIXES:
            found.append(file)
        if len(found) > MOST_FILES:
            raise ValueError(f"{folder} holds more than {MOST_FILES} YAML and JSON files; name a narrower folder")
    if not found:
        raise ValueError(f"{folder} holds no .yaml, .yml or .json file")
    return found


def read_text(path: Path, read: Read | None = None) -> str:
    """Raises ValueError."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ValueError("is not a regular file")
        if size > MOST_BYTES:
            raise ValueError(f"has {size} bytes; the limit for a manifest is {MOST_BYTES // 2**20} MiB")
        data = (read or Path.read_bytes)(path)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror or error}") from None
    except KmodError as error:
        raise ValueError(f"cannot be read: {error}") from None
    if data.startswith(b"$ANSIBLE_VAULT;"):
        raise ValueError("is encrypted with Ansible Vault; give the vault's password")
    return _decode(data)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ValueError(f"{error.filename} cannot be read: {error.strerror}")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            seen.add(real)
            yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _decode(data: bytes) -> str:
    encoding = next((name for marks, name in _BYTE_ORDER_MARKS if data.startswith(marks)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"is not {encoding.upper()} text at line {line}; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is binary or UTF-16 without a byte order mark; save it as UTF-8")
    return text

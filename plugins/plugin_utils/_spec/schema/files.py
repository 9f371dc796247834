"""Finding the files that the input names, and reading them as text."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....module_utils._errors import KmodError
from ..._models.text import Read, decoded
from .problems import shown

MOST_BYTES = 8 * 2**20
MOST_FILES = 2_000

_SUFFIXES = (".yaml", ".yml", ".json")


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
    return decoded(data)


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

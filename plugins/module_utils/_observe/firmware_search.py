"""The order in which the kernel looks for a firmware file. It reads the first that it finds."""

from __future__ import annotations

from typing import Iterable, Sequence

from .._store.model import DEFAULT_FIRMWARE_FOLDER

_ENDINGS = ("", ".zst", ".xz")


def standard_folders(kernel: str) -> list[str]:
    """These come after `firmware_class.path`."""
    return [DEFAULT_FIRMWARE_FOLDER + below for below in (f"/updates/{kernel}", "/updates", f"/{kernel}", "")]


def candidates(name: str, folders: Iterable[str]) -> list[str]:
    """The paths that the kernel tries for the firmware that the file `name` holds, compressed or not."""
    plain = next((name[: -len(ending)] for ending in _ENDINGS[1:] if name.endswith(ending)), name)
    return [f"{folder}/{plain}{ending}" for ending in _ENDINGS for folder in folders]


def name_in(path: str, folders: Sequence[str]) -> str:
    """What a driver has to ask for to get this file. Empty if it is in none of the folders."""
    return min((path[len(folder) + 1 :] for folder in folders if path.startswith(f"{folder}/")), key=len, default="")

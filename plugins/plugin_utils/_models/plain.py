"""Ansible's tagged, unsafe, lazy and vaulted values as plain Python, and where in a file they were written."""

from __future__ import annotations

import datetime
import importlib
from collections.abc import Callable, Mapping
from typing import Any, Self


class Written(str):
    """Text, with what is known of how it was given. `plain` makes ordinary text of it."""

    unquoted: object  # the number or boolean that YAML made of it; None if it was text all along
    secret: bool

    def __new__(cls, text: str, unquoted: object = None, secret: bool = False) -> Self:
        made = super().__new__(cls, text)
        made.unquoted, made.secret = unquoted, secret
        return made


def plain(value: Any) -> Any:
    """A deep copy made of dict, list, str, int, float, bool, date and None. Vaulted text is decrypted."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)  # str() would let a subclass return itself
    if isinstance(value, bytes):
        return bytes.decode(value, errors="surrogateescape")
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, datetime.date):
        kind = datetime.datetime if isinstance(value, datetime.datetime) else datetime.date
        return kind.fromisoformat(value.isoformat())
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset, range)):
        return [plain(item) for item in value]
    return str.__str__(str(value))  # a vaulted value decrypts here, and an undefined one raises


def locator(raw_value: Any) -> Callable[[tuple[str | int, ...]], tuple[str, int] | None]:
    """Maps a path of keys and indexes in `raw_value` to the file and line of its deepest part that has one."""

    def locate(path: tuple[str | int, ...]) -> tuple[str, int] | None:
        value, found = raw_value, position(raw_value)
        for step in path:
            if isinstance(value, Mapping) and step in value:
                key = next(key for key in value if key == step)
                value = value[step]
                found = position(key) or position(value) or found
            elif isinstance(value, (list, tuple)) and isinstance(step, int) and step < len(value):
                value = value[step]
                found = position(value) or found
            else:
                break
        return found[:2] if found else None

    return locate


def position(value: Any) -> tuple[str, int, int] | None:
    """File, line and column."""
    if _ORIGIN is None:
        file, line, column = getattr(value, "ansible_pos", None) or (None, None, None)
    else:
        origin = _ORIGIN.get_tag(value)
        file, line, column = (origin.path, origin.line_num, origin.col_num) if origin else (None, None, None)
    return (plain(file), int(line), column or 0) if file and line and not file.startswith("<") else None


def is_vaulted_value(value: Any) -> bool:
    """Whether it was given with `!vault`."""
    names = ("EncryptedString", "AnsibleVaultEncryptedUnicode")
    return type(value).__name__ in names or bool(_VAULTED and _VAULTED.get_tag(value))


def _tag(name: str) -> Any:
    # ansible-core 2.19 has no public way to ask where a value is from, and 2.18 has no tags.
    try:
        return getattr(importlib.import_module("ansible._internal._datatag._tags"), name, None)
    except ImportError:
        return None


_ORIGIN, _VAULTED = _tag("Origin"), _tag("VaultedValue")

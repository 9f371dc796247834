"""Ansible's tagged, unsafe, lazy and vaulted values as plain Python."""

import datetime
from collections.abc import Mapping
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

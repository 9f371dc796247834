"""What Ansible loses of a vars file, found by reading it again: duplicate keys."""

import functools
from collections.abc import Iterator
from pathlib import Path

import yaml

from ..._models.text import Read
from ..schema.documents import RepeatedKey, compose, repeated_keys
from ..schema.files import read_text
from ..schema.problems import Field


def check_lost_keys(variable: Field, read: Read | None) -> None:
    """Reports a duplicate only if the variable took that very key from that very line, or lies within it."""

    @functools.cache
    def repeats(file: str) -> list[RepeatedKey]:
        try:
            return [repeated for node in compose(read_text(Path(file), read)) for repeated in repeated_keys(node)]
        except (ValueError, yaml.YAMLError):
            return []

    for field in _keyed(variable):
        file, line = (field.locate and field.locate(field.steps)) or ("", 0)
        for repeated in repeats(file) if file else ():
            is_this_key = repeated.key == field.steps[-1] and line in (repeated.first_line, repeated.line)
            holds_it = repeated.key == variable.root and repeated.line <= line <= repeated.last_line
            if is_this_key or holds_it:
                variable.findings.errors.append(repeated.problem(file))


def _keyed(field: Field) -> Iterator[Field]:
    if isinstance(field.value, dict):
        for child in map(field.child, field.value):
            yield child
            yield from _keyed(child)
    elif isinstance(field.value, list):
        for item in field.items():
            yield from _keyed(item)

"""The files that Ansible took its variables from, read again for how a number was typed and for what is secret."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError

from .._models.text import Read, is_vaulted_file
from .._spec.schema.documents import compose, mappings_in, number_in
from .._spec.schema.files import read_text
from .internals import is_vaulted_value, position

_NUMBER = r"[-+.0-9][\w.:+-]*"
# In brackets, perhaps with lists in it and with the quote that INI needs; or as lines of items and comments.
_LIST = r"""["']?\[(?:[^\[\]]|\[[^\[\]]*\])*\]|(?:\s*(?:- |#).*)+"""


@dataclass(frozen=True, eq=False)
class Raw:
    """A variable or a part of one, before templating."""

    value: Any
    variable: str = ""  # as Ansible has the name, since that object may know its file
    whole: Any = None  # the variable's value
    key: Any = None  # the nearest key above the value, within the variable

    @property
    def name(self) -> str:
        return str(self.variable if self.key is None else self.key)

    @property
    def position(self) -> tuple[str, int, int] | None:
        """ansible-core 2.18 knows no position of a number, only of its key."""
        return position(self.value) or position(self.key)

    def children(self) -> list[Raw]:
        if isinstance(self.value, dict):
            return [Raw(item, self.variable, self.whole, key) for key, item in self.value.items()]
        return [Raw(item, self.variable, self.whole, self.key) for item in self.value]

    def located(self, message: str) -> str:
        place = self.position or position(self.variable)
        return ": ".join(filter(None, (place and f"{place[0]}:{place[1]}", self.name, message)))


class Sources:
    def __init__(
        self, read: Read, loaded: Mapping[str, Any], inventories: Sequence[str] = (), extra_vars: Sequence[str] = ()
    ) -> None:
        """`loaded` is the content of the files that Ansible keeps, by name. `extra_vars` are the words after -e."""
        self._read, self._loaded, self._inventories, self._extra_vars = read, loaded, inventories, extra_vars
        self._text = functools.cache(self._read_text)
        self._scalars = functools.cache(self._read_scalars)
        self._is_encrypted = functools.cache(is_vaulted_file)

    def is_secret(self, raw: Raw) -> bool:
        files = [raw.position[0]] if raw.position else self._files_of(raw)
        return is_vaulted_value(raw.value) or any(map(self._is_encrypted, files))

    def spellings(self, raw: Raw) -> set[str]:
        """How a number was typed. None may be found, or several if Ansible does not say which file it is from."""
        if raw.position:
            file, line, column = raw.position
            text = self._scalars(file).get((line, column), "")
            if number_in(text) == raw.value:
                return {text}
            if found := _search(raw, self._text(file).split("\n")[line - 1 : line]):
                return found
        files = [*self._files_of(raw), *(str(file) for name in self._inventories for file in _files_at(Path(name)))]
        return _search(raw, [text for text in (*map(self._text, files), *self._extra_vars) if raw.variable in text])

    def _files_of(self, raw: Raw) -> Iterator[str]:
        """Those that may have given its variable."""
        yield from (place[0] for place in (raw.position, position(raw.variable)) if place)
        for file, content in self._loaded.items():
            with contextlib.suppress(AnsibleError):  # comparing decrypts
                if isinstance(content, dict) and raw.variable in content and content[raw.variable] == raw.whole:
                    yield file

    def _read_text(self, file: str) -> str:
        try:
            return read_text(Path(file), self._read)
        except ValueError:
            return ""

    def _read_scalars(self, file: str) -> dict[tuple[int, int], str]:
        """The values of a file's mappings, by their own line and column and by those of their keys, and list items."""
        try:
            pairs = [pair for root in compose(self._text(file)) for node in mappings_in(root) for pair in node.value]
        except (ValueError, yaml.YAMLError):
            return {}
        pairs += [(item, item) for __, value in pairs if isinstance(value, yaml.SequenceNode) for item in value.value]
        return {
            (node.start_mark.line + 1, node.start_mark.column + 1): value.value
            for key, value in pairs
            if isinstance(value, yaml.ScalarNode)
            for node in (key, value)
        }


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


def _search(raw: Raw, texts: Sequence[str]) -> set[str]:
    """In YAML, JSON and INI alike."""
    pattern = rf"""(?<![\w./-]){re.escape(raw.name)}\\?["']?\s*[:=]\s*(?:&\S+\s+)?({_LIST}|{_NUMBER})"""
    values = "\n".join(value for text in texts for value in re.findall(pattern, text))
    words = re.findall(rf"""(?<![\w"'.+-]){_NUMBER}""", re.sub("#.*", "", values))
    return {word for word in words if number_in(word) == raw.value}


def _files_at(path: Path) -> list[Path]:
    return list(path.glob("*")) if os.path.isdir(path) else [path]  # a list of hosts can be too long for a name

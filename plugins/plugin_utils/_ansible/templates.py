"""The variables that a template refers to, followed without evaluating it."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...module_utils._errors import KmodError
from .._spec.schema.documents import MOST_DEPTH, MOST_VALUES, TOO_DEEP, TOO_MANY, size_of_text
from .sources import Raw

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_REFERENCE = re.compile(r"\{\{\s*(\w+)((?:\.\w+)*)\s*(?:\|\s*default\([^()\w]*\)\s*)?\}\}")
_ANSIBLES_OWN = {"vars", "hostvars", "groups", "ansible_facts"}


def words_in(value: object) -> list[str]:
    """All that could be a name in a template. Quoted words count, as in lookup('vars', 'pin')."""
    return re.findall(r"\w+", " ".join(_JINJA.findall(value))) if isinstance(value, str) else []


class References:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self._sizes: dict[int, int] = {}

    def named(self, value: Any, option: str) -> Raw:
        """Under the name of the variable that holds this very value, if there is one."""
        ending = "_list" if option == "drivers" else option
        names = (name for name in self._names if self._variables[name] is value and str(name).endswith(ending))
        return Raw(value, next(names, option), value)

    def followed(self, raw: Raw) -> Raw:
        """What a template such as `{{ nic.pin }}` stands for. Any other value stands for itself."""
        for __ in range(MOST_DEPTH):
            reference = _REFERENCE.fullmatch(raw.value) if isinstance(raw.value, str) else None
            found = self._variable(reference[1]) if reference and reference[1] in self._names else None
            for key in reference[2].split(".")[1:] if reference else ():
                children = found.children() if found and isinstance(found.value, dict) else []
                found = next((child for child in children if child.key == key), None)
            if found is None:
                break
            raw = found
        return raw

    def leaves(self, raw: Raw) -> list[Raw]:
        """Every scalar that its value may be made from."""
        found, pending, seen = [], [raw], set[str]()
        while pending:
            raw = pending.pop()
            if isinstance(raw.value, (dict, list)):
                pending += raw.children()
            else:
                found.append(raw)
                names = {word for word in words_in(raw.value) if word in self._names} - seen
                pending += map(self._variable, names)
                seen |= names
        return found

    def check_size(self, raw: Raw) -> None:
        """Templating writes every alias out, so this comes first. It visits what an alias stands for only once."""
        self._size(raw.value, raw, 0, frozenset())

    def _size(self, value: Any, variable: Raw, depth: int, within: frozenset[str]) -> int:
        if not isinstance(value, (str, dict, list, tuple)):
            return 1
        if id(value) not in self._sizes:
            if depth > MOST_DEPTH:
                raise KmodError(variable.located(TOO_DEEP))
            if isinstance(value, str):
                words = (word for word in words_in(value) if word in self._names and word not in within)
                others = list(map(self._variable, words))
                sizes = [self._size(other.value, other, depth + 1, within | {other.variable}) for other in others]
                size = size_of_text(value) + sum(sizes)
            else:
                items = value.values() if isinstance(value, dict) else value
                size = 1 + sum(self._size(item, variable, depth + 1, within) for item in items)
            if size > MOST_VALUES:
                raise KmodError(variable.located(TOO_MANY))
            self._sizes[id(value)] = size
        return self._sizes[id(value)]

    def _variable(self, name: str) -> Raw:
        return Raw(self._variables[name], self._names[name], self._variables[name])

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name: name for name in self._variables if name not in _ANSIBLES_OWN}

"""What is wrong with the input, and where it was written."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ....module_utils._errors import KmodError
from ..._models.plain import Written

MOST_PROBLEMS = 500

Steps = tuple[str | int, ...]
Locate = Callable[[Steps], tuple[str, int] | None]


@dataclass(frozen=True)
class Problem:
    file: str | None
    line: int | None
    field: str
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.field, self.message) if part)


class SpecError(KmodError):
    """Every problem of the input, one to a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda found: (found.file or "", found.line or 0)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@dataclass
class Findings:
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def raise_errors(self) -> None:
        if self.errors:
            raise SpecError(self.errors)


@dataclass(frozen=True)
class Field:
    """A value of the input that knows its place, so that a problem can be recorded against it."""

    value: Any = field(repr=False)
    findings: Findings = field(repr=False)
    locate: Locate | None = None
    root: str = ""  # the variable that holds it; empty in a manifest
    steps: Steps = ()
    spell: Callable[[Steps], str] | None = None  # a scalar's text, in a document that we read ourselves
    vaulted: bool = False  # its whole document is

    @property
    def secret(self) -> bool:
        return self.vaulted or (isinstance(self.value, Written) and self.value.secret)

    @property
    def written(self) -> Any:
        """Its value, with a number as the text that was typed."""
        if type(self.value) not in (int, float):
            return self.value
        return Written((self.spell and self.spell(self.steps)) or str(self.value), self.value, self.secret)

    @property
    def native(self) -> bool:
        return bool(self.root)

    def child(self, step: str | int) -> Field:
        if isinstance(self.value, dict):
            return self._below(step, self.value.get(step))
        return self._below(step, self.value[step] if isinstance(self.value, list) and isinstance(step, int) else None)

    def items(self) -> list[Field]:
        """The items of a list; any other value is its own only item."""
        return [self.child(index) for index in range(len(self.value))] if isinstance(self.value, list) else [self]

    def problem(self, message: str) -> Problem:
        file, line = (self.locate and self.locate(self.steps)) or (None, None)
        name = self.root + "".join(f"[{step}]" if type(step) is int else f".{shown(step)}" for step in self.steps)
        return Problem(file, line or None, name.removeprefix("."), message)

    def error(self, message: str) -> None:
        errors = self.findings.errors
        if len(errors) >= MOST_PROBLEMS:
            raise SpecError([*errors, Problem(None, None, "", f"checking stopped after {MOST_PROBLEMS} problems")])
        errors.append(self.problem(message))

    def warn(self, message: str) -> None:
        self.findings.warnings.append(self.problem(message))

    def place(self) -> str:
        found = self.problem("")
        return f"{found.file}:{found.line}" if found.line else found.file or found.field

    def _below(self, step: str | int, value: Any) -> Field:
        return Field(value, self.findings, self.locate, self.root, (*self.steps, step), self.spell, self.vaulted)


def shown(value: object) -> str:
    """Users' text for a message: on one line, of bounded length, with invisible characters spelt out."""
    text = str(value)
    text = text if len(text) <= 200 else text[:200] + "..."
    return text if text.isprintable() else ascii(text)[1:-1]


def suggestion(word: object, known: Iterable[str]) -> str:
    meant = closest(word, known)
    return f"; did you mean {meant}?" if meant else ""


def closest(word: object, known: Iterable[str]) -> str | None:
    by_letters = {_letters(name): name for name in known}
    close = difflib.get_close_matches(_letters(shown(word)), by_letters, n=1, cutoff=0.75)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")

"""The status table."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

from .._outcome import Outcome
from .content import COLUMNS, harmless, lines, notes, rows, totals


def table(outcomes: Sequence[Outcome]) -> str:
    cells = [tuple(column.upper() for column in COLUMNS), *(row for outcome in outcomes for row in rows(outcome))]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    text = [
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
    text.append("")
    for outcome in outcomes:
        for first, *rest in map(lines, notes(outcome)):
            text += [f"{harmless(outcome.host)}: {first}", *(f"    {line}".rstrip() for line in rest)]
    return "\n".join([*text, totals(outcomes)])


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char))

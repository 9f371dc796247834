"""The page's matrix of kernels by drivers."""

from __future__ import annotations

from collections.abc import Sequence

from .._models.outcome import Outcome
from .._models.preflight import Cell, Matrix
from .content import NOTHING, short_key, troubles
from .markup import Markup, table, tag
from .preflight import cell_text, kernels, worst

_TONES = {"passed": "good", "failed": "bad", "unbuilt": "drift", "skipped": "idle"}


def preflight_section(matrix: Matrix, outcomes: Sequence[Outcome]) -> list[Markup]:
    drivers = list(dict.fromkeys(cell.key for cell in matrix.cells))
    shown = worst(matrix.cells, lambda cell: (cell.kernel, cell.architecture, cell.key))
    rows = []
    for kernel, machine in kernels(matrix):
        cells = (_cell(shown.get((kernel, machine, key))) for key in drivers)
        rows.append(tag("tbody", tag("tr", tag("th", kernel, tag("small", machine), scope="row"), *cells)))
    notes = (tag("li", f"{outcome.host}: {note}") for outcome in outcomes for note in troubles(outcome))
    return [tag("h2", "Kernels"), table(("Kernel", *map(short_key, drivers)), rows, "preflight"), tag("ul", *notes)]


def _cell(cell: Cell | None) -> Markup:
    if cell is None:
        return tag("td", NOTHING, class_="idle")
    return tag("td", cell_text(cell), tag("small", cell.source), tag("p", cell.reason), class_=_TONES[cell.state])

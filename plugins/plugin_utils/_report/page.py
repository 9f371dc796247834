"""The report as one HTML page that loads nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from .._outcome import Outcome
from .content import COLUMNS, harmless, lines, notes, rows, totals

_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>
body { font-family: system-ui, sans-serif; margin: 2em; }
table { border-collapse: collapse; }
th, td { border-bottom: 1px solid #8886; padding: .3em 1.2em .3em .3em; text-align: left; }
tbody.trouble { background: #e332; }
li { white-space: pre-wrap; }
dt { float: left; width: 9em; }
dd { margin-left: 9em; overflow-wrap: anywhere; }
</style>"""


def page(outcomes: Sequence[Outcome], job: str, check_mode: bool, created: str) -> str:
    title = _text(f"Kernel modules: {job}" + (" (check mode: nothing was changed)" if check_mode else ""))
    parts = [_HEAD, f"<title>{title}</title>\n</head>\n<body>\n<h1>{title}</h1>"]
    parts += [f"<p>{totals(outcomes)}. Written {created}.</p>", "<table>"]
    parts.append(f"<thead>{_row('th', map(str.capitalize, COLUMNS))}</thead>")
    for outcome in outcomes:
        parts.append('<tbody class="trouble">' if outcome.failed or outcome.unreachable else "<tbody>")
        parts += [*(_row("td", row) for row in rows(outcome)), "</tbody>"]
    parts += ["</table>", *map(_section, outcomes), "</body>\n</html>\n"]
    return "\n".join(parts)


def _text(text: str) -> str:
    return escape("\n".join(lines(text)))


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _section(outcome: Outcome) -> str:
    facts = [("Node name", outcome.node_name), ("Hostname", outcome.hostname), ("Architecture", outcome.architecture)]
    parts = [f"<h2>{escape(harmless(outcome.host))}</h2>", _facts(facts)]
    parts.append("<ul>" + "".join(f"<li>{_text(note)}</li>" for note in notes(outcome)) + "</ul>")
    for driver in outcome.drivers:
        facts = [
            (side, " ".join(filter(None, (build.version, build.source, build.build_id))))
            for side, build in (("Wanted", driver.wanted), ("Running", driver.running))
            if build
        ]
        facts.append(("Steps", "; ".join(driver.steps)))
        parts += [f"<h3>{_text(f'{driver.namespace}/{driver.name}: {driver.state}')}</h3>", _facts(facts)]
    return "\n".join(parts)


def _facts(facts: Iterable[tuple[str, str]]) -> str:
    return "<dl>" + "".join(f"<dt>{name}</dt><dd>{_text(value)}</dd>" for name, value in facts if value) + "</dl>"

"""The report as one HTML page that loads nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from .._models.outcome import Outcome
from .._models.preflight import Matrix
from .content import totals
from .markup import Markup, tag
from .page_nodes import nodes_section, spokes_section
from .page_preflight import preflight_section
from .preflight import matrix_totals


def page(outcomes: Sequence[Outcome], job: str, check_mode: bool, created: str, matrix: Matrix | None = None) -> str:
    if matrix is None:
        total, parts = totals(outcomes), [*spokes_section(outcomes), *nodes_section(outcomes)]
    else:
        total, parts = matrix_totals(matrix), preflight_section(matrix, outcomes)
    return framed(f"Kernel modules: {job}", check_mode, [tag("p", f"{total}. Written {created}."), *parts])


def framed(subject: str, check_mode: bool, parts: Sequence[Markup]) -> str:
    style, script = (Markup(Path(__file__).with_suffix(suffix).read_text("utf-8")) for suffix in (".css", ".js"))
    title = subject + (" (check mode: nothing was changed)" if check_mode else "")
    policy = f"default-src 'none'; style-src {_allowance(style)}; script-src {_allowance(script)}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="color-scheme", content="light dark"),
        tag("title", title),
        tag("style", style),
    )
    body = tag("body", tag("h1", title), *parts, tag("script", script))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _allowance(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"

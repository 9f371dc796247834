"""The commands of the copy that is installed on a node: `python3 runtime.zip boot|check|recover|detached|agent`."""

from __future__ import annotations

import os
import sys
from typing import Sequence

from .._errors import KmodError, explain
from .._kernel.node import Node, this_node
from .._store.lock import locked


def main(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] not in ("boot", "check", "recover", "detached", "agent"):
        print(__doc__, file=sys.stderr)
        return 2
    try:
        lines, failed = _run(this_node(*map(float, arguments[1:2])), arguments[0])
    except (KmodError, OSError) as error:
        lines, failed = [explain(error)], True
    for line in lines:
        print(line)
    return int(failed)


def _run(node: Node, command: str) -> tuple[list[str], int]:
    """Each command imports only what it needs: a boot waits for the imports."""
    if command == "agent":
        from .agent import Tick

        tick = Tick(node)
        tick.run()
        return tick.lines, tick.status
    if command == "detached":
        from . import detached

        report = detached.run(node)
        return [*(line for result in report.results for line in result.steps), *report.errors()], bool(report.errors())
    from .._metrics import metrics
    from .._observe import gates
    from . import maintenance
    from .boot import Boot

    with locked(node):
        if command == "recover":
            notes = maintenance.recover(node)
            gates.correct(node)
            return notes + metrics.refresh(node), False
        boot = Boot(node)
        if command == "boot":
            boot.load()
        else:
            boot.check()
        # The journal takes a line's priority from such a prefix.
        error = "<3>" if "JOURNAL_STREAM" in os.environ else ""
        lines = [error * (text in boot.errors) + line for text in boot.lines for line in text.splitlines()]
        return lines, bool(boot.errors)

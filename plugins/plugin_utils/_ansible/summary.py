"""A run's closing account: the table, the report and the summary."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from .. import _report
from .._cluster import Client
from .._jobs.merged_report import Account, give_account
from .._models.outcome import Outcome
from .action import Action
from .results import as_stats
from .slices import slicing_of
from .variables import CLUSTER_VARIABLES


def close_run(action: Action, outcomes: Sequence[Outcome], job: str, path: Path | None) -> dict[str, Any]:
    """Shows the table and writes the report. The result hands the summary to `set_stats`, and so to AWX."""

    def connect() -> Client | None:
        given = action.values_of(f"kernel_modules_{name}" for name in CLUSTER_VARIABLES)
        return action.connect({name.removeprefix("kernel_modules_"): value for name, value in given.items()})

    account = Account(job, action.check_mode, outcomes)
    try:
        account = give_account(account, slicing_of(action), connect, path)
    finally:
        table = _report.table(account.outcomes, action.check_mode)
        Display().display(table)
    result = {"table": table, **as_stats(account.stats())}
    return {**result, "warnings": [account.warning]} if account.warning else result

"""A record's counts and conditions, from its entries and the Nodes' labels."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

from ..._models.clock import timestamp
from ..api.client import Object
from .records import NodeEntry

_NAMES_IN_MESSAGE = 5
_PRERELEASE = ("alpha", "beta", "dev", "pre", "rc")


def status(
    desired: Mapping[str, NodeEntry],
    running: Mapping[str, str],  # the version on each Node where the driver is ready
    serving: Collection[str] | None,  # the Nodes where its plugin is ready; None if it has none
    earlier: Mapping[str, str],
    *,
    matching: int,
    module_paused: bool,
    error: bool,  # its objects could not be applied
) -> dict[str, str]:
    unready = [name for name in desired if name not in running]
    unavailable = [name for name in desired if name not in running or (serving is not None and name not in serving)]
    behind = [
        name for name, entry in desired.items() if (entry.reached, running.get(name)) != (entry.revision, entry.wanted)
    ]
    failed = [name for name, entry in desired.items() if entry.failed]
    paused = [name for name, entry in desired.items() if entry.state == "paused"]
    conditions = [
        _condition("Available", not unavailable, *_about(unavailable, "NodesUnavailable", "AllNodesAvailable")),
        _condition("Progressing", bool(behind), *_about(behind, "NodesNotUpdated", "AllNodesUpdated")),
        _condition("Degraded", True, "ObjectsNotApplied", "the last run could not apply the Module's objects")
        if error
        else _condition("Degraded", bool(failed), *_about(failed, "NodesFailed", "NoNodeFailed")),
        _condition("Paused", True, "ModulePaused", "")
        if module_paused
        else _condition("Paused", bool(paused), *_about(paused, "NodesPaused", "NotPaused")),
    ]
    counts = {
        "matching": matching,
        "desired": len(desired),
        "updated": len(desired) - len(behind),
        "ready": len(desired) - len(unready),
        "unavailable": len(unavailable),
        "failed": len(failed),
    }
    if serving is not None:
        counts["pluginReady"] = sum(name in serving for name in desired)
    return {
        **{name: str(count) for name, count in counts.items()},
        "lowestVersion": min(filter(None, running.values()), key=version_order, default=""),
        "conditions": json.dumps(_dated(conditions, earlier.get("conditions", ""))),
    }


def version_order(version: str) -> tuple[list[tuple[int, int, str]], str]:
    """Numbers by value, and 1.0-rc1 before 1.0 before 1.0-1."""
    words = re.findall(r"[0-9]+|[a-z]+", re.sub(r"^v(?=[0-9])", "", version.lower()))
    parts = [(3, int(word), "") if word.isdecimal() else (0 if word in _PRERELEASE else 2, 0, word) for word in words]
    return [*parts, (1, 0, "")], version


def some_of(names: Collection[str]) -> str:
    more = len(names) - _NAMES_IN_MESSAGE
    return ", ".join(sorted(names)[:_NAMES_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")


def _about(names: Sequence[str], if_any: str, if_none: str) -> tuple[str, str]:
    return if_any if names else if_none, some_of(names)


def _condition(kind: str, holds: bool, reason: str, message: str) -> Object:
    return {"type": kind, "status": str(holds), "reason": reason, "message": message}


def _dated(conditions: list[Object], earlier: str) -> list[Object]:
    try:
        since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in json.loads(earlier)}
    except (ValueError, TypeError, KeyError):
        since = {}
    return [
        {**each, "lastTransitionTime": since.get((each["type"], each["status"])) or timestamp()} for each in conditions
    ]

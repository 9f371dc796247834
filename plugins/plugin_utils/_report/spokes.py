"""The status of each ManagedClusterModule on the clusters that it selects."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .._models.outcome import Outcome

_ARRIVED = ("loaded", "absent", "no-loader", "not-selected")
_BROKEN = ("drifted", "reboot-needed", "unknown")


def managed_modules(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    selected: dict[str, dict[str, list[Outcome]]] = {}
    for outcome in outcomes:
        if spoke := outcome.spoke:
            for key in (*spoke.selected, *spoke.passed_over):
                selected.setdefault(key, defaultdict(list))
            for key in spoke.selected:
                selected[key][spoke.cluster].append(outcome)
    return [_status(key, clusters) for key, clusters in selected.items()]


def _status(key: str, clusters: dict[str, list[Outcome]]) -> dict[str, Any]:
    namespace, __, name = key.partition("/")
    states = {cluster: {_state(host, key) for host in hosts} for cluster, hosts in sorted(clusters.items())}
    names = {
        "desired": list(states),
        "applied": [cluster for cluster, found in states.items() if found == {"applied"}],
        "degraded": [cluster for cluster, found in states.items() if "degraded" in found],
    }
    return {
        "name": name,
        "spokeNamespace": namespace,
        "status": {f"number{word.capitalize()}": len(found) for word, found in names.items()},
        "clusters": names,
        "digests": _digests([host for hosts in clusters.values() for host in hosts], key),
    }


def _state(outcome: Outcome, key: str) -> str:
    driver = next((each for each in outcome.drivers if each.key == key), None)
    if driver is None or driver.failed or driver.state in _BROKEN or outcome.unreachable:
        return "degraded"
    arrived = driver.state in _ARRIVED
    # A failure of no one driver, such as a Node that could not be labelled, is every driver's.
    if outcome.failed and not (arrived and any(each.failed for each in outcome.drivers)):
        return "degraded"
    return "applied" if arrived else "pending"


def _digests(outcomes: Sequence[Outcome], key: str) -> dict[str, list[str]]:
    found = defaultdict(set)
    for driver in (driver for outcome in outcomes for driver in outcome.drivers if driver.key == key):
        image, at, digest = driver.wanted.source.partition("@") if driver.wanted else ("", "", "")
        if at:
            found[image].add(digest)
    return {image: sorted(digests) for image, digests in sorted(found.items())}

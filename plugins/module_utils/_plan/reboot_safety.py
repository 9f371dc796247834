"""Would the node come back from a reboot with its drivers?"""

from __future__ import annotations

from typing import Any, Iterator

from .._observe.observed import Observed
from .._store.layout import STATE_COPIES
from .._store.state import for_kernel, name_of
from .goals import is_stored


def reboot_safety(observed: Observed) -> dict[str, Any]:
    risks, remarks = _all_risks(observed)
    due = _reasons_for_reboot(observed)
    return {"safe": not risks, "needed": bool(due), "reasons": [*due, *risks, *remarks]}


def _all_risks(observed: Observed) -> tuple[list[str], list[str]]:
    """What makes a reboot unsafe, and what would only if an older kernel were chosen at the boot menu."""
    risks: list[str] = []
    remarks: list[str] = []
    drivers = sorted(observed.state.drivers())
    if drivers and not observed.systemd:
        risks.append("the node has no systemd, so nothing loads its drivers at boot")
    if len(observed.damage) == len(STATE_COPIES):
        risks.append("the node's record is damaged")
    risks += [f"{name_of(key)} runs, but has no record" for key in observed.session.running if key not in drivers]
    likely = observed.kernels[observed.kernels.index(observed.kernel) :]
    for key in drivers:
        for kernel in observed.kernels:
            found = [f"{name_of(key)} {risk}" for risk in _risks(key, kernel, observed)]
            (risks if kernel in likely else remarks).extend(found)
    return list(dict.fromkeys(risks)), [remark for remark in dict.fromkeys(remarks) if remark not in risks]


def _risks(key: str, kernel: str, observed: Observed) -> Iterator[str]:
    record = observed.state.next_record(key)
    if record is None:
        return
    build = for_kernel(record.current, kernel)
    failure = observed.state.failure(key, build, kernel) if build else None
    if not any(one.settings.persistent for one in record.current.values()):
        yield "is not persistent"
    elif observed.systemd and not observed.boot_unit_whole:
        yield "has boot units that are missing, damaged or from another release"
    elif build is None:
        yield f"has no payload for {kernel}"
    elif not is_stored(build, observed):
        yield f"has a damaged payload for {kernel}"
    elif failure:
        yield f"failed at an earlier boot of {kernel}: {failure.reason.splitlines()[0]}"


def _reasons_for_reboot(observed: Observed) -> list[str]:
    reasons = [f"{name_of(key)} has a change staged for the next boot" for key in observed.state.pending]
    reasons += [f"{name_of(key)}: {reason}" for key, reason in observed.session.stuck.items()]
    stuck = {name: one.phase for name, one in observed.loaded.items() if one.phase != "Live"}
    return reasons + [f"{name} is stuck {phase.lower()}" for name, phase in stuck.items() if not observed.session.stuck]

"""Which events a change of a Node's drivers calls for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....module_utils._codec import fingerprint
from ..._models.clock import timestamp
from ..._models.outcome import DriverOutcome
from ..api.client import Object, Ref
from ..api.event_objects import event_object, unique_name
from .announced import Announced, Event
from .labels import ready_label, running_version, version_label

EVENTS = Ref("events", namespace="default")
MAX_PENDING = 32
_MAX_FAILURES = 8
_MAX_MESSAGE = 1000
# Seeing one of these, as a status run does, is no sign that a failure was cured.
_UNSETTLED = frozenset({"unknown", "missing", "outdated", "drifted", "reboot-needed", "no-mapping", "held", "paused"})


def note_transitions(
    node: str,
    prefix: str,
    drivers: Sequence[DriverOutcome],
    labels: tuple[Mapping[str, str], Mapping[str, str]],
    ledger: Announced,
    first_seen: Announced,
) -> Announced:
    """The ledger after going from `labels[0]` to `labels[1]`. `first_seen` is the ledger before any retry."""
    before, after = labels
    loads, failures, events = dict(ledger.loads), dict(ledger.failures), []
    for driver in drivers:
        module = driver.key
        if driver.failed:
            detail = driver.message.strip() or driver.state
            mark = fingerprint(detail.partition("\n")[0].strip())[:12]
            if mark not in failures.get(module, ()):
                failures[module] = (*failures.get(module, ()), mark)[-_MAX_FAILURES:]
                events.append(_event(node, module, "ModuleFailed", f"failed: {detail}"))
        elif driver.state not in _UNSETTLED:
            failures.pop(module, None)

        ready, version = ready_label(prefix, driver), version_label(prefix, driver)
        # A load noted since the first read is this one: by a write whose answer was lost, or by a rival run.
        reloaded = driver.reloaded and ledger.loads.get(module) == first_seen.loads.get(module)
        if driver.ready and ready in after:
            if ready not in before or before.get(version) != after.get(version) or reloaded:
                events.append(_event(node, module, "ModuleLoaded", "loaded into the kernel", running_version(driver)))
                loads[module] = events[-1].name.rpartition(".")[2]
        elif driver.ready is False:
            # The label may have been dropped already, to free the device.
            announced = loads.pop(module, None) is not None
            if (announced or ready in before) and ready not in after:
                events.append(_event(node, module, "ModuleUnloaded", "unloaded from the kernel"))
    return Announced(
        loads=loads, failures=failures, pending=(*ledger.pending, *events)[-max(MAX_PENDING, len(events)) :]
    )


def _event(node: str, module: str, reason: str, what: str, version: str = "") -> Event:
    return Event(
        name=unique_name(node[:200].rstrip(".-")),
        reason=reason,
        message=f"Module {module} {what}".encode(errors="replace")[:_MAX_MESSAGE].decode(errors="ignore"),
        time=timestamp(),
        module=module,
        version=version,
    )


def manifest(node: str, event: Event) -> Object:
    annotations = {"module": event.module, **({"version": event.version} if event.version else {})}
    # The kubelet gives the name as the UID, and older releases of `kubectl describe node` look for no other.
    involved = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node}
    return event_object(
        event.name,
        annotations,
        involved,
        kind=event.type,
        reason=event.reason,
        message=event.message,
        moment=event.time,
    )

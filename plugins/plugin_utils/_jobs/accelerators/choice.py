"""Which accelerators a host is to have. It is a pure function of the order and of what was seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ....module_utils._devices.findings import Discovery
from ... import _spec
from ..._models.accelerators import Placement, PlacementState
from ..._models.cluster_node import Taint
from ..._spec.accelerators import FAMILIES, Accelerator
from .admission import KINDS, owner_of
from .request import AcceleratorRequest

_BY_WEIGHT: tuple[PlacementState, ...] = ("paused", "prepared", "held", "not-selected", "absent")


@dataclass(frozen=True)
class Seen:
    facts: Mapping[str, Any]
    found: Discovery
    labels: Mapping[str, str]  # those that discovery did not give
    taints: Sequence[Taint] = ()
    placed: Mapping[str, str] = field(default_factory=dict)  # the names of what is on the Node, by Module
    pause_of: Callable[[str], str] = lambda __: ""
    in_cluster: bool = False


def choose(order: AcceleratorRequest, seen: Seen) -> list[Placement]:
    """`prepared` stands for what is to be."""
    chosen = [_placement(entry, order, seen) for entry in order.wanted.accelerators]
    chosen = [each for each in chosen if each.state]
    chosen += _admissions(order, chosen, seen) if seen.in_cluster and order.admission != "none" else ()
    names, modules = {each.name for each in chosen}, {each.module for each in chosen}
    for module, name in seen.placed.items():
        # One that has moved to another namespace must not run twice.
        goes = order.prune or name in names or (order.admission == "none" and name in map(owner_of, KINDS))
        if module not in modules:
            stays = "it is not in the input, and stays; `accelerators_prune: true` would remove it"
            chosen.append(Placement(name, module, "absent") if goes else Placement(name, module, "unlisted", stays))
    return [_unless_paused(replace(each, placed=each.module in seen.placed), order, seen) for each in chosen]


def kept_families(order: AcceleratorRequest, chosen: Sequence[Placement], found: Discovery) -> set[str]:
    """Those to label. Like NFD we label all that is found, but not what the input takes away."""
    staying = {each.family for each in chosen if each.state != "absent"}
    if order.state == "absent" and not order.paused:
        return staying
    removed = {entry.family.name for entry in order.wanted.accelerators if entry.state == "absent"}
    return set(found.families) - (removed - staying)


def _placement(entry: Accelerator, order: AcceleratorRequest, seen: Seen) -> Placement:
    """With no state if it does not concern the host."""
    state: PlacementState
    state, message = ("absent", "") if "absent" in (order.state, entry.state) else _selection(entry, seen)
    module = entry.key if entry.family.plugin else ""
    if entry.automatic and not _has_hardware(entry, seen):
        state, message = "absent" if module in seen.placed else "", ""
    if entry.paused and state:
        state, message = "paused", "paused by its input"
    return Placement(entry.title, module, state, message)


def _has_hardware(entry: Accelerator, seen: Seen) -> bool:
    family = entry.family
    return family.serves(entry.values, seen.facts) if family.serves else family.name in seen.found.families


def _selection(entry: Accelerator, seen: Seen) -> tuple[PlacementState, str]:
    family, found = entry.family, seen.found
    if family.label and not _has_hardware(entry, seen) and seen.labels.get(family.label) != "true":
        other = " of the kinds that its options name" if family.name in found.families else ""
        return "not-selected", f"no {family.name.upper()} device{other} was found"
    # A label that waits for a module is counted, since preparation may load that.
    labels = {**found.labels, **{FAMILIES[name].label: "true" for name in found.families if name in FAMILIES}}
    desired = _spec.Driver(entry.title, selector=entry.selector, tolerations=entry.tolerations)
    selection = _spec.select(desired, seen.facts, {**labels, **seen.labels}, seen.taints)
    states: dict[str, PlacementState] = {"yes": "prepared", "held": "held"}
    return states.get(selection.answer, "not-selected"), selection.reason


def _admissions(order: AcceleratorRequest, chosen: Sequence[Placement], seen: Seen) -> Iterator[Placement]:
    """Each follows the accelerators that need it. FPGA mappings ask for theirs even with no plugin in the input."""
    for kind in KINDS:
        families = {name for name, family in FAMILIES.items() if family.admission == kind}
        states = {each.state for each in chosen if each.family in families}
        if kind == "fpga" and order.wanted.mappings and not states:
            states = {"prepared" if order.state == "present" else "absent"}
        if state := next((each for each in _BY_WEIGHT if each in states), None):
            yield Placement(owner_of(kind), f"{order.wanted.defaults.namespace}/{owner_of(kind)}", state)


def _unless_paused(placement: Placement, order: AcceleratorRequest, seen: Seen) -> Placement:
    if placement.state in ("paused", "unlisted"):
        return placement
    cause = "accelerators_paused" if order.paused else seen.pause_of(placement.module)
    return replace(placement, state="paused", message=f"paused by {cause}") if cause else placement

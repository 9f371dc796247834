"""A host's accelerators as Modules, for the code that applies, awaits, records and deletes a Module's objects."""

from collections.abc import Mapping, Sequence

from ... import _spec
from ..._cluster.api.client import Client
from ..._models.accelerators import HostReadiness, Placement
from ..._models.outcome import DriverOutcome, DriverState, Outcome
from ..._spec.fields.model import Container, Workload
from ..data_objects import DataObjects
from ..workloads import HostInput
from .admission import KINDS, Admission, owner_of
from .choice import AcceleratorRequest
from .desired import provisioning_of
from .plugins import as_driver

_STATES: dict[str, DriverState] = {
    "prepared": "no-loader",
    "no-driver": "not-selected",
    "not-selected": "not-selected",
    "held": "held",
    "paused": "paused",
    "absent": "absent",
}
_ADMISSIONS = {owner_of(kind): kind for kind in KINDS}


class Modules:
    def __init__(self, client: Client, requests: Mapping[str, AcceleratorRequest]) -> None:
        self._client, self._requests, self._admission = client, requests, Admission(client)
        self._drivers: dict[tuple[object, ...], _spec.Driver] = {}

    def of(self, host: HostReadiness, placements: Sequence[Placement]) -> HostInput:
        """Raises KmodError."""
        drivers, outcomes = [], []
        for each in placements:
            # Where a change of the devices failed and was undone, the plugin that was withdrawn for it comes back.
            state = _STATES.get("prepared" if each.state == "failed" and each.placed and each.changing else each.state)
            if each.module and state and (driver := self._driver(self._requests[host.host], each)):
                drivers.append(driver)
                outcomes.append(DriverOutcome(driver.name, driver.namespace, state))
        outcome = Outcome(host.host, host.node_name, drivers=tuple(outcomes))
        return HostInput(host.host, host.node_name, tuple(drivers), outcome=outcome)

    def _driver(self, request: AcceleratorRequest, placement: Placement) -> _spec.Driver | None:
        wanted, (namespace, __, name) = request.wanted, placement.module.partition("/")
        if placement.state == "absent":
            # Its record knows its objects. That it had a plugin makes a failure to delete them an error.
            return _spec.Driver(name, namespace, state="absent", hardware=name, device_plugin=Workload(Container("")))
        if name in _ADMISSIONS and namespace == wanted.defaults.namespace:
            key: tuple[object, ...] = (name, request.admission, wanted.defaults, wanted.mappings)
            if key not in self._drivers:
                made = self._admission.driver(_ADMISSIONS[name], request.admission, wanted.defaults, wanted.mappings)
                self._drivers[key] = made
            return self._drivers[key]
        entry = next((each for each in wanted.accelerators if each.key == placement.module), None)
        if entry is None or "absent" in (entry.state, request.state):
            return None
        if (key := (id(entry),)) not in self._drivers:
            lookup = DataObjects(_spec.Spec(others=wanted.others), lambda: self._client)
            files = provisioning_of(entry, lookup) if entry.prepare == "init_image" else None
            self._drivers[key] = as_driver(entry, files)
        return self._drivers[key]

"""Freeing a device for a swap: drop the ready label, see the plugin's Pod off, and label again whatever follows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._errors import KmodError
from ....module_utils._observe.observed import Observed
from ....module_utils._store.state import name_of
from ..._cluster.api.client import Object
from ..._cluster.node import devices, drain
from ..._cluster.node.labels import driver_label
from ..._models.outcome import Outcome
from .impact import Impact
from .node_lookup import NodeLookup
from .options import Options


def _stops(pods: Sequence[Object]) -> list[str]:
    return [f"stop the Pod {title}" for title in dict.fromkeys(map(drain.title, pods))]


@dataclass
class DeviceRelease:
    """Stands between staging and the swap, for one run on one node."""

    options: Options
    node_lookup: NodeLookup
    first_seen: Observed | None = None
    frozen: Collection[str] = ()  # drivers that are paused or held
    users_leave: bool = False  # so a module that is in use is no reason to refuse yet
    withdrawn: tuple[str, ...] = ()
    impact: Impact = field(default_factory=Impact)
    steps: list[str] = field(default_factory=list)

    def concerns(self, keys: Sequence[str]) -> bool:
        """Whether changing these drivers is worth a staging call of its own."""
        node, prefix = self.node_lookup.node, self.options.label_prefix
        if node is None or not keys:
            return any(key in self.frozen for key in keys)
        self.users_leave = bool(self._leavers(keys))
        return self.users_leave or any(key in self.frozen or driver_label(prefix, key) in node.labels for key in keys)

    def turn_of(self) -> Collection[str] | None:
        """In a rollout, the drivers of its input."""
        return None

    def plugged(self) -> Collection[str]:
        """The drivers for which a new version is a swap, even if no module is reloaded."""
        return ()

    def free(self, impact: Impact, observed: Observed) -> None:
        """All is staged and checked. Raises KmodError if the swap must not go ahead."""
        self.impact = impact
        if frozen := [name_of(key) for key in impact.stops if key in self.frozen]:
            raise KmodError(f"the change would reload {', '.join(frozen)}, which is paused or held on this node")
        if not self.options.dry:
            self._clear(observed)
        # Nobody reads the plan of a query, or of the survey that comes before a real rollout.
        elif self.options.state != "query" and not self.options.pull_ahead:
            self._foresee(observed)

    def told_in(self, outcome: Outcome, earlier: Sequence[str]) -> Outcome:
        """With our steps after the `earlier` ones, which made the images."""
        return replace(outcome, steps=(*earlier, *self.steps, *outcome.steps[len(earlier) :]))

    def _foresee(self, observed: Observed) -> None:
        self.steps += _stops(self._leavers(self.impact.stops)) if self.impact.stops else []

    def _clear(self, observed: Observed) -> None:
        keys, client, node = self.impact.stops, self.node_lookup.client, self.node_lookup.node
        if not (keys and client and node):
            return
        leavers = self._leavers(keys)
        self.withdrawn = keys
        devices.withdraw_labels(client, node.name, self.options.label_prefix, keys)
        # A Pod may have been started between the first look and the label's going.
        leavers += self._leavers(keys)
        self.steps += _stops(leavers)
        drain.await_pods_gone(client, node.name, leavers, self.options.plugin_timeout, self.options.tell)

    def _leavers(self, keys: Collection[str]) -> list[Object]:
        client, node = self.node_lookup.client, self.node_lookup.node
        pods = drain.visible_pods(client, node.name, (key.partition("/")[0] for key in keys)) if client and node else []
        return [pod for pod in pods if devices.leaves_with_label(pod, self.options.label_prefix, keys)]

    def label_again(self, outcome: Outcome) -> Outcome:
        client, node = self.node_lookup.client, self.node_lookup.node
        if not (self.withdrawn and client and node):
            return outcome
        drivers = [driver for driver in outcome.drivers if driver.key in self.withdrawn]
        try:
            devices.restore_labels(client, node.name, self.options.label_prefix, drivers, node.labels, self.turn_of())
        except KmodError as error:
            return replace(outcome, warnings=(*outcome.warnings, f"the ready label is not back yet: {error}"))
        return outcome

"""Releasing a device for a swap: remove the ready label, wait for the plugin's Pod to go, and label again after."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._errors import KmodError
from ....module_utils._kubelet.labels import driver_label
from ..._cluster.api.client import Object
from ..._cluster.node import devices, drain
from ..._models.outcome import Outcome
from .node_lookup import NodeLookup
from .options import Options


def _stops(pods: Sequence[Object]) -> list[str]:
    return [f"stop the Pod {title}" for title in dict.fromkeys(map(drain.title, pods))]


@dataclass
class DeviceRelease:
    """For one run on one node. Drivers are given by their keys."""

    options: Options
    node_lookup: NodeLookup
    frozen: Collection[str] = ()  # drivers that are paused or held
    users_leave: bool = False  # Pods go with the ready label
    withdrawn: tuple[str, ...] = ()  # the drivers whose ready label was taken off
    stopped: bool = False  # the plugins' Pods have gone
    steps: list[str] = field(default_factory=list)

    def is_needed(self, keys: Sequence[str]) -> bool:
        """Whether changing these drivers is worth a staging call of its own."""
        node, prefix = self.node_lookup.node, self.options.label_prefix
        if node is None or not keys:
            return any(key in self.frozen for key in keys)
        self.users_leave = bool(self._leavers(keys))
        return self.users_leave or any(key in self.frozen or driver_label(prefix, key) in node.labels for key in keys)

    @property
    def is_skipped(self) -> bool:
        """Nobody reads the steps of a query, or of the survey that comes before a real rollout."""
        return self.options.dry and (self.options.state == "query" or self.options.pull_ahead)

    def stop_plugins(self, keys: tuple[str, ...]) -> None:
        """Takes the ready labels off, and waits for the Pods to go. In check mode it only lists them."""
        client, node = self.node_lookup.client, self.node_lookup.node
        if self.is_skipped or not (keys and client and node):
            return
        leavers = self._leavers(keys)
        if self.options.dry:
            self.steps += _stops(leavers)
            return
        self.withdrawn = keys
        devices.withdraw_labels(client, node.name, self.options.label_prefix, keys)
        # A Pod may have started between the first look and the label's removal.
        leavers += self._leavers(keys)
        self.steps += _stops(leavers)
        drain.await_pods_gone(client, node.name, leavers, self.options.plugin_timeout, self.options.tell)
        self.stopped = True

    def _leavers(self, keys: Collection[str]) -> list[Object]:
        client, node = self.node_lookup.client, self.node_lookup.node
        pods = drain.visible_pods(client, node.name, (key.partition("/")[0] for key in keys)) if client and node else []
        return [pod for pod in pods if devices.leaves_with_label(pod, self.options.label_prefix, keys)]

    def restore_labels(self, outcome: Outcome, turn_of: Collection[str] | None = None) -> Outcome:
        """In a rollout, `turn_of` is the drivers of its input."""
        client, node = self.node_lookup.client, self.node_lookup.node
        if not (self.withdrawn and client and node):
            return outcome
        drivers = [driver for driver in outcome.drivers if driver.key in self.withdrawn]
        try:
            devices.restore_labels(client, node.name, self.options.label_prefix, drivers, node.labels, turn_of)
        except KmodError as error:
            return replace(outcome, warnings=(*outcome.warnings, f"the ready label is not back yet: {error}"))
        return outcome

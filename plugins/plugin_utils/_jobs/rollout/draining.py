"""Freeing a device in a rollout: the Node is closed and the device's users are evicted before the plugin stops."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._errors import KmodError
from ....module_utils._observe.observed import Observed
from ... import _spec
from ..._cluster import Client
from ..._cluster.api.client import Object, Ref
from ..._cluster.node import cordons, devices, drain
from ..._cluster.node.labels import driver_label
from ..._models.outcome import Outcome
from ..._models.waiting import attempts, check_interrupt
from ..apply.release import DeviceRelease
from ..apply.rollback import fingerprints, versions
from .policy import RolloutPolicy

# The kubelet reports its resources every 10 s.
_KUBELET_LAG = 30
_LABEL_ENDINGS = ("ready", "version.ready", "device-plugin-ready", "dra-ready")


def _eviction(pod: Object) -> str:
    return f"evict the Pod {drain.title(pod)}"


@dataclass
class Draining(DeviceRelease):
    policy: RolloutPolicy = field(default_factory=RolloutPolicy)
    drivers: Sequence[_spec.Driver] = ()
    before: Observed | None = None  # the node, just before the change
    closed: str = ""  # cordon or taint
    warnings: list[str] = field(default_factory=list)
    _stale: set[str] = field(default_factory=set)  # one of these resources is to vanish with the plugin

    def concerns(self, keys: Sequence[str]) -> bool:
        self.users_leave = self.node_lookup.node is not None
        return True

    def turn_of(self) -> Collection[str]:
        return [driver.key for driver in self.drivers]

    def plugged(self) -> Collection[str]:
        return [driver.key for driver in self.drivers if self.node_lookup.node and (driver.device_plugin or driver.dra)]

    def _clear(self, observed: Observed) -> None:
        check_interrupt()
        self.before, impact, client = observed, self.impact, self.node_lookup.client
        if self.node_lookup.error:
            raise self.node_lookup.error
        if not (impact.keys and client and self.node_lookup.node):
            return
        name = self.node_lookup.node.name
        offered, serving = (
            devices.allocatable(client.get(Ref("nodes", name))),
            self._serving(drain.pods_on(client, name)),
        )
        bystanders = tuple(key for key in impact.keys if key not in self.turn_of())
        fresh = cordons.Mark(ran=fingerprints(impact.keys, observed), resources=(*sorted(offered),), serving=serving)
        fresh = replace(fresh, versions=versions(impact.keys, observed), bystanders=bystanders)
        mark = cordons.close_node(client, name, self.policy.cordon if impact.stops else "none", fresh)
        if not impact.stops:
            return
        self._note_closing(mark.closed, name)
        uses = self._uses({*offered, *mark.resources}, (*serving, *mark.serving))
        evictees = self._evictees(client, drain.pods_on(client, name), uses, observed)
        self.steps += map(_eviction, evictees)
        drain.evict_pods(client, name, evictees, self.policy.drain_timeout, self.options.tell)
        super()._clear(observed)
        self._stale = offered.intersection(uses.resources) if set(serving) & set(impact.stops) else set()

    def _foresee(self, observed: Observed) -> None:
        client = self.node_lookup.client
        if not (self.impact.stops and client and self.node_lookup.node):
            return
        name = self.node_lookup.node.name
        node, pods = client.get(Ref("nodes", name)), drain.pods_on(client, name)
        mark = cordons.read_mark(node) or cordons.Mark()
        # Someone else's cordon is not ours to lift.
        idle = self.policy.cordon == "none" or (self.policy.cordon == "cordon" and node["spec"].get("unschedulable"))
        self._note_closing(mark.closed or ("" if idle else self.policy.cordon), name)
        uses = self._uses({*devices.allocatable(node), *mark.resources}, (*self._serving(pods), *mark.serving))
        self.steps += map(_eviction, self._evictees(client, pods, uses, observed))
        super()._foresee(observed)

    def _serving(self, pods: Sequence[Object]) -> tuple[str, ...]:
        prefix = self.options.label_prefix
        return tuple(key for key in self.impact.keys if any(devices.is_plugin_of(pod, prefix, key) for pod in pods))

    def _note_closing(self, how: str, name: str) -> None:
        self.closed = how
        self.steps += [f"{how} Node {name}"] if how else []

    def reopened(self, outcome: Outcome) -> Outcome:
        if not (self.closed and self.node_lookup.node):
            return outcome
        return replace(outcome, steps=(*outcome.steps, f"un{self.closed} Node {self.node_lookup.node.name}"))

    def _uses(self, offered: set[str], serving: Sequence[str]) -> drain.Uses:
        """Nothing says which plugin offers which resource, so unless we are told, it may be any."""
        keys, resources = self.impact.stops, set[str]()
        drivers = [driver for driver in self.drivers if driver.key in keys]
        plugged = {*serving, *(driver.key for driver in drivers if driver.device_plugin)}
        plugged -= {driver.key for driver in drivers if driver.dra}
        for key in keys:
            given = self.policy.resources_of(key)
            resources.update(given if given is not None else offered if key in plugged else ())
        labels = [driver_label(self.options.label_prefix, key, end) for key in keys for end in _LABEL_ENDINGS]
        return drain.Uses(resources, labels, [driver.dra.driver_name for driver in drivers if driver.dra])

    def _evictees(self, client: Client, pods: list[Object], uses: drain.Uses, observed: Observed) -> list[Object]:
        if self.policy.evict == "none":
            return []
        everyone = self.policy.evict == "all" or self.impact.reboot
        at_home = observed.session.boot_id == self.options.controller_boot_id
        chosen = []
        for pod in pods:
            if devices.leaves_with_label(pod, self.options.label_prefix, self.impact.stops):
                continue
            if drain.is_evictable(pod) and (everyone or drain.is_user(client, pod, uses)):
                if at_home and socket.gethostname() == pod["spec"].get("hostname", pod["metadata"]["name"][:63]):
                    self.warnings.append(f"the Pod {drain.title(pod)} runs this rollout, so it is not evicted")
                else:
                    chosen.append(pod)
        return chosen

    def label_again(self, outcome: Outcome) -> Outcome:
        """Waits first for the kubelet to take back the old plugin's count, which would pass for the new one's."""
        client, node = self.node_lookup.client, self.node_lookup.node
        if self._stale and client and node:
            with contextlib.suppress(KmodError):
                for __ in attempts(min(_KUBELET_LAG, self.policy.ready_timeout)):
                    if self._stale - devices.allocatable(client.get(Ref("nodes", node.name))):
                        break
        return super().label_again(outcome)

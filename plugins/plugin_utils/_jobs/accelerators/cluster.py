"""The accelerators of hosts that share a cluster. Nothing is raised: trouble goes to the hosts that it concerns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ....module_utils._errors import KmodError
from ..._cluster.api.client import Client
from ..._cluster.node import features
from ..._cluster.node.sync import THREADS
from ..._models.accelerators import HostReadiness, Placement, PluginStatus
from ..workloads import Results, WorkloadSettings, reconcile
from .modules import Modules
from .request import AcceleratorRequest
from .status import plugin_statuses
from .withdrawal import await_departure, withdraw

_WANTED = ("prepared", "deployed")
_IDLE = ("not-selected", "no-driver", "held")


class ClusterRun:
    def __init__(
        self, client: Client, settings: WorkloadSettings, hosts: Iterable[tuple[AcceleratorRequest, HostReadiness]]
    ) -> None:
        self._client, self._settings = client, settings
        pairs = list(hosts)
        self.hosts = {order.host: seen for order, seen in pairs}
        self._modules = Modules(client, {order.host: order for order, __ in pairs})
        self.results = Results()
        self.plugins: list[PluginStatus] = []

    def make_way(self) -> None:
        """Tries every object out, and then takes plugins off the Nodes whose devices are about to change."""
        self._refuse_shared_nodes()
        rehearsal = replace(self._settings, dry_run=True, guard=False)
        moving = {each.name for host in self._active() for each in host.accelerators if each.state == "absent"}
        self._reconcile(rehearsal, lambda each: each.state == "absent" or each.name not in moving, Results())
        self.hosts |= {host.host: host.abandoned() for host in self._active() if host.failed}
        if self._settings.dry_run:
            return
        self._each(lambda host: withdraw(self._client, host, self._settings.prefix, self.results))
        try:
            lingering = await_departure(self._client, self._active(), self._settings.timeout)
        except KmodError as error:
            lingering = {host.host: str(error) for host in self._active() if host.steps}
        self.hosts |= {name: self.hosts[name].unprepared(message) for name, message in lingering.items()}

    def deploy(self, earlier: Sequence[Sequence[str]] = ()) -> None:
        dry_run = self._settings.dry_run
        # A plugin is noted on its Node before it exists and until it is gone, so that none is ever lost sight of.
        homeless = self._homeless()
        self._each(lambda host: self._publish(host, homeless, forget=dry_run))
        staying = {each.module for host in self._active() for each in host.accelerators if each.state != "absent"}
        self._reconcile(self._settings, lambda each: each.module not in staying, self.results, earlier)
        self._reconcile(self._settings, lambda each: each.module in staying, self.results, earlier)
        if not dry_run:
            self._each(lambda host: self._publish(host, homeless, forget=True), lambda each: each.state == "absent")
        try:
            self.plugins = plugin_statuses(self._client, self._active(), self._settings.prefix)
        except KmodError as error:
            self._warn(self._active()[:1], f"the plugins' status could not be read: {error}")

    def _active(self) -> list[HostReadiness]:
        return [host for host in self.hosts.values() if host.checked and not host.unreachable]

    def _refuse_shared_nodes(self) -> None:
        first: dict[str, str] = {}
        for host in self._active():
            other = self.hosts[first.setdefault(host.node_name, host.host)]
            if other is not host and other.hostname != host.hostname:
                problem = f"{other.host} and {host.host} both match the Node {host.node_name}; correct their node names"
                self.hosts |= {each.host: each.abandoned(problem) for each in (other, host)}

    def _reconcile(
        self,
        settings: WorkloadSettings,
        concerns: Callable[[Placement], bool],
        results: Results,
        earlier: Sequence[Sequence[str]] = (),
    ) -> None:
        inputs = []
        for host in self._active():
            try:
                inputs.append(self._modules.of(host, list(filter(concerns, host.accelerators))))
            except KmodError as error:
                self.hosts[host.host] = host.abandoned(error)
        done = reconcile(self._client, inputs, settings, earlier)
        results.add(done)
        touched = {f"{each['namespace']}/{each['name']}" for each in done.modules if each["objects"]}
        for given in inputs:
            host, trouble = self.hosts[given.host], done.hosts.get(given.host)
            errors, keys = trouble.errors if trouble else {}, {driver.key for driver in given.drivers}
            if results is self.results:
                placements = (_after(each, errors) if each.module in keys else each for each in host.accelerators)
                warnings = (*host.warnings, *(trouble.warnings if trouble else ()))
                changed = host.changed or any(
                    each.module in touched and each.state in _WANTED for each in host.accelerators
                )
                host = replace(host, accelerators=tuple(placements), warnings=warnings, changed=changed)
            for message in errors.values():
                host = host.failing(message)
            self.hosts[host.host] = host

    def _homeless(self) -> set[str]:
        """The Modules that no host here runs. Their objects are made all the same, so pruning must find them."""
        placements = [each for host in self._active() for each in host.accelerators]
        idle = {each.module for each in placements if each.state in _IDLE}
        return idle - {each.module for each in placements if each.placed or each.state in _WANTED}

    def _publish(self, host: HostReadiness, homeless: Collection[str], *, forget: bool) -> bool:
        def noted(each: Placement) -> bool:
            if each.state == "absent":
                return each.placed and not forget
            return each.placed or each.state in (*_WANTED, "plugin-failed") or each.module in homeless

        wanted = features.Features(
            labels=host.labels,
            resources={name: str(amount) for name, amount in host.resources.items()},
            plugins={each.module: each.name for each in host.accelerators if each.module and noted(each)},
        )
        change = features.publish(self._client, host.node_name, wanted, self._settings.dry_run)
        if change:
            self.results.note(f"Node {host.node_name}", *(side.lines() for side in change))
        return bool(change)

    def _each(self, step: Callable[[HostReadiness], bool], having: Callable[[Placement], bool] | None = None) -> None:
        """`step` says whether it changed the Node."""

        def attempt(host: HostReadiness) -> HostReadiness:
            try:
                return replace(host, changed=step(host) or host.changed)
            except KmodError as error:
                return host.abandoned(error)

        hosts = [host for host in self._active() if having is None or any(map(having, host.accelerators))]
        with ThreadPoolExecutor(THREADS) as pool:
            self.hosts |= {host.host: host for host in pool.map(attempt, hosts)}

    def _warn(self, hosts: Iterable[HostReadiness], message: str) -> None:
        self.hosts |= {host.host: replace(host, warnings=(*host.warnings, message)) for host in hosts}


def _after(placement: Placement, errors: dict[str, str]) -> Placement:
    if placement.module in errors:
        return replace(placement, state="plugin-failed" if placement.state in _WANTED else "failed")
    return replace(placement, state="deployed") if placement.state == "prepared" else placement

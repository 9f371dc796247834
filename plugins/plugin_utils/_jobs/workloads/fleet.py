"""The cluster's Nodes, as one Module's labels show them."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ....module_utils._errors import KmodError
from ....module_utils._kubelet.labels import driver_label
from ..._cluster.api.client import Client, NotFoundError, Object, Ref
from ..._cluster.module.ownership import Owner
from ..._cluster.node.lookup import NODES
from ..._cluster.node.sync import THREADS
from .claims import Claim, WorkloadSettings
from .manifests import SERVES
from .results import Results


def read_labels(client: Client) -> dict[str, dict[str, str]]:
    return {node["name"]: node.get("labels") or {} for node in client.list_metadata(NODES)}


@dataclass
class Fleet:
    client: Client
    owner: Owner
    settings: WorkloadSettings
    labels: dict[str, dict[str, str]]  # by Node

    def label(self, suffix: str) -> str:
        return driver_label(self.settings.prefix, str(self.owner), suffix)

    def catch_up(self) -> None:
        """A Node that has gone keeps its place, since claims name it."""
        self.labels.update(read_labels(self.client))

    def carrying(self, suffix: str) -> set[str]:
        label = self.label(suffix)
        return {node for node, labels in self.labels.items() if label in labels}

    def running(self) -> dict[str, str]:
        """The driver's version on each Node where it is ready."""
        version = self.label("version.ready")
        return {node: self.labels[node].get(version, "") for node in self.carrying("ready")}

    def matches(self, node: str, selector: Mapping[str, str]) -> bool:
        return selector.items() <= self.labels[node].items()

    def is_served_by(self, node: str, daemonset: Object) -> bool:
        pod = daemonset["spec"]["template"]["spec"]
        selector, version = pod.get("nodeSelector") or {}, self.labels[node].get(self.label("version.ready"), "")
        same = self.label("ready") not in selector or daemonset["metadata"]["labels"][SERVES] == version
        return same and self.matches(node, selector)

    def foresee(self, claim: Claim) -> None:
        """For a dry run, in which the Node has not been given the labels that its outcome calls for."""
        if claim.node and claim.outcome and claim.outcome.ready is not None:
            ready, running = claim.outcome.ready, claim.outcome.running
            version = running.version if ready and running else ""
            self._remember(claim.node, {self.label("ready"): "" if ready else None})
            self._remember(claim.node, {self.label("version.ready"): version or None})

    def set_label(self, suffix: str, wanted: Mapping[str, bool], results: Results) -> None:
        """Raises the first error, once every Node was tried."""
        label = self.label(suffix)
        due = {node: "" if on else None for node, on in wanted.items() if on != (label in self.labels[node])}

        def write(node: str) -> KmodError | None:
            try:
                if not self.settings.dry_run:
                    self.client.patch_metadata(Ref("nodes", node), {"labels": {label: due[node]}})
            except KmodError as error:
                return None if isinstance(error, NotFoundError) else error
            self._remember(node, {label: due[node]})
            line = [f"{label}="]
            results.note(f"Node {node}", *(([], line) if wanted[node] else (line, [])))
            return None

        if due:
            with ThreadPoolExecutor(THREADS) as pool:
                errors = [error for error in pool.map(write, due) if error]
            if errors:
                raise errors[0]

    def _remember(self, node: str, changes: Mapping[str, str | None]) -> None:
        merged = {**self.labels[node], **changes}
        self.labels[node] = {label: value for label, value in merged.items() if value is not None}

"""Waiting for a Module's plugin on the Nodes of a run, and explaining where it does not come up."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..._cluster.api.client import Object
from ..._cluster.module import plugin_pods as pods
from ..._cluster.module.objects import APPLIED
from .fleet import Fleet

POLL = 2.0
_EXPLAINED_IN_FULL = 10


@dataclass
class Watch:
    fleet: Fleet
    awaited: Mapping[str, Object]  # by Node: the DaemonSet that is to serve it
    trusted: Collection[str]  # Nodes whose plugin was ready before this run, and has not been changed by it
    pods: dict[str, list[Object]] = field(default_factory=dict)

    def look(self) -> None:
        self.pods = pods.plugin_pods(self.fleet.client, self.fleet.owner)

    def wait(self, since: float) -> None:
        """A Pod with no probe is Ready for a moment before it crashes, so a new one must be seen Ready twice.

        The time starts again whenever one more Pod is up, since a DaemonSet updates only a few Nodes at once.
        """
        timeout, most = self.fleet.settings.timeout, None
        deadline, seen = since + timeout, dict[str, tuple[str, int]]()
        while True:
            self.look()
            up = {node: pods.uid_and_restarts(pod) for node in self.awaited if (pod := self._serving(node))}
            unproven = [node for node in up if node not in self.trusted and seen.get(node) != up[node]]
            down = [node for node in self.awaited if node not in up and not self._hopeless(node)]
            count = self._current_anywhere()
            if most is not None and count > most:
                deadline = time.monotonic() + timeout
            most = max(count, most or 0)
            if not (down or unproven) or (time.monotonic() >= deadline and (seen or not unproven)):
                return
            seen = up
            time.sleep(POLL)

    def serving(self, role_label: str, role: str) -> set[str]:
        return {
            node
            for node, found in self.pods.items()
            if any(pods.is_serving(pod) and pod["metadata"]["labels"].get(role_label) == role for pod in found)
        }

    def queued(self) -> list[str]:
        """Nodes where an earlier Pod still serves, because the DaemonSet's update has not got to them."""
        behind = (node for node in self.awaited if not self._current(node))
        return [node for node in behind if any(map(pods.is_serving, self._owned(node)))]

    def failures(self, known_secrets: Collection[str]) -> dict[str, str]:
        client, namespace, queued = self.fleet.client, self.fleet.owner.namespace, set(self.queued())
        absences: dict[str, str] = {}
        failures: dict[str, str] = {}
        for node in (node for node in self.awaited if not self._serving(node) and node not in queued):
            name = self.awaited[node]["metadata"]["name"]
            pod = next(iter(self._current(node) or self._owned(node)), None)
            if pod is None:
                failures[node] = absences[name] = absences.get(name) or pods.explain_absence(client, namespace, name)
            else:
                more = pods.evidence(client, pod, known_secrets) if len(failures) < _EXPLAINED_IN_FULL else ()
                failures[node] = "\n".join((pods.explain(pod), *more))
        return failures

    def _owned(self, node: str) -> Sequence[Object]:
        selector = self.awaited[node]["spec"]["selector"]["matchLabels"]
        return [pod for pod in self.pods.get(node, ()) if selector.items() <= pod["metadata"]["labels"].items()]

    def _current(self, node: str) -> Sequence[Object]:
        wanted = _template(self.awaited[node]["spec"]["template"])
        return [pod for pod in self._owned(node) if _template(pod) == wanted]

    def _serving(self, node: str) -> Object | None:
        return next(filter(pods.is_serving, self._current(node)), None)

    def _hopeless(self, node: str) -> bool:
        return any(map(pods.is_hopeless, self._current(node)))

    def _current_anywhere(self) -> int:
        wanted = {_template(daemonset["spec"]["template"]) for daemonset in self.awaited.values()}
        return sum(pods.is_serving(pod) and _template(pod) in wanted for found in self.pods.values() for pod in found)


def _template(pod: Object) -> str:
    return str((pod["metadata"].get("annotations") or {}).get(APPLIED))

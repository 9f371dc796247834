"""Taking a plugin off a Node before its devices change, so that the two never fight over one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ....module_utils._kubelet.labels import driver_label
from ..._cluster.api.client import Client, Ref
from ..._cluster.module.ownership import Owner
from ..._cluster.module.plugin_pods import plugin_pods
from ..._models.accelerators import HostReadiness
from ..._models.waiting import attempts
from ..workloads import Results
from ..workloads.manifests import TARGET


def withdraw(client: Client, host: HostReadiness, prefix: str, results: Results) -> bool:
    """Whether any was there."""
    leaving = [each for each in host.accelerators if each.placed and (each.changing or each.state == "absent")]
    if not leaving:
        return False
    node = Ref("nodes", host.node_name)
    present = client.get(node, metadata_only=True)["metadata"].get("labels") or {}
    labels = [label for each in leaving if (label := driver_label(prefix, each.module, TARGET)) in present]
    if labels:
        client.patch_metadata(node, {"labels": dict.fromkeys(labels)})
        results.note(f"Node {host.node_name}", [f"{label}=" for label in labels], [])
    return bool(labels)


def await_departure(client: Client, hosts: Sequence[HostReadiness], timeout: int) -> dict[str, str]:
    """By host, why its devices must stay as they are. With no `timeout`, no Pod is awaited."""
    awaited = defaultdict(list)
    for host in hosts:
        for each in host.accelerators:
            if each.placed and each.changing:
                awaited[each.module].append(host)
    lingering: dict[str, str] = {}
    for __ in attempts(timeout) if timeout else ():
        lingering = {}
        for module, its_hosts in awaited.items():
            # One that is not scheduled holds no device, and its controller may not notice that the label has gone.
            found = plugin_pods(client, Owner(*module.split("/"))).values()
            pods = {pod["spec"].get("nodeName"): pod for its in found for pod in its}
            for host in (host for host in its_hosts if host.node_name in pods):
                name = pods[host.node_name]["metadata"]["name"]
                lingering[host.host] = (
                    f"the plugin's Pod {name} is still there after {timeout} s; no device was changed"
                )
        if not lingering:
            break
    return lingering

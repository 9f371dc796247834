"""How each plugin stands in the whole cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._kubelet.labels import driver_label
from ..._cluster.api.client import Client, Ref
from ..._cluster.module.ownership import Owner
from ..._cluster.module.plugin_pods import is_serving, plugin_pods
from ..._cluster.node.lookup import NODES
from ..._models.accelerators import HostReadiness, PluginStatus
from ..._spec.accelerators import FAMILIES
from ..workloads.manifests import TARGET


def plugin_statuses(client: Client, hosts: Sequence[HostReadiness], prefix: str) -> list[PluginStatus]:
    """Counted from Nodes and Pods: a DaemonSet's own numbers lag behind the labels that this run has just set."""
    names = {each.module: each.name for host in hosts for each in host.accelerators if each.family in FAMILIES}
    return [_counted(client, PluginStatus(names[key], key, client.url), prefix) for key in sorted(filter(None, names))]


def _counted(client: Client, status: PluginStatus, prefix: str) -> PluginStatus:
    owner = Owner(*status.module.split("/"))
    daemonsets = Ref("daemonsets", namespace=owner.namespace, api="apps/v1")
    daemonset = next(client.list_objects(daemonsets, labels=owner.selector), None)
    if daemonset is None:
        return status
    pod, pods = daemonset["spec"]["template"]["spec"], plugin_pods(client, owner)
    wants = [driver_label(prefix, status.module, TARGET), *map("=".join, (pod.get("nodeSelector") or {}).items())]
    return replace(
        status,
        daemonset=f"{owner.namespace}/{daemonset['metadata']['name']}",
        image=pod["containers"][0]["image"],
        desired=sum(1 for __ in client.list_metadata(NODES, labels=",".join(wants))),
        ready=sum(any(map(is_serving, its)) for its in pods.values()),
        node_names=tuple(sorted(filter(None, pods))),
    )

"""The ConfigMap that says how a Module is doing."""

from __future__ import annotations

from .client import Client, ForbiddenError, Object, Ref
from .names import dns_safe

PAUSED = "cluster.x-k8s.io/paused"


def record_ref(namespace: str, name: str) -> Ref:
    return Ref("configmaps", f"kmod-{dns_safe(name)}", namespace)


def is_paused(metadata: Object) -> bool:
    """As in Cluster API, the value does not matter."""
    return any(PAUSED in (metadata.get(marks) or {}) for marks in ("annotations", "labels"))


def is_record_paused(client: Client, namespace: str, name: str) -> bool:
    """One request. False if there is no record, or no right to read it; an outage raises KmodError."""
    try:
        found = client.find(record_ref(namespace, name), metadata_only=True)
    except ForbiddenError:
        return False
    return found is not None and is_paused(found["metadata"])

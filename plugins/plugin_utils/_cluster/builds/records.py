"""What builds leave on a Module's record: KMM's events, and the rebuild trigger under which an image was first seen."""

import re
from dataclasses import replace

from ..._models.clock import timestamp
from ..api.client import Client, Object, Ref
from ..api.event_objects import event_object, unique_name
from ..module.ownership import Owner
from ..module.records import record_ref

_TRIGGER = "baremetal.kmod/trigger-v1."
_PHRASES = {"Created": "created", "Succeeded": "job succeeded", "Failed": "job failed"}


def announce(client: Client, owner: Owner, work: str, stage: str, kernel: str, image: str) -> None:
    """`work` is Buildimage or Signimage; `stage` is Created, Succeeded or Failed."""
    record = _record(client, owner)
    label = re.sub(r"[^a-z0-9]", "-", kernel.lower()).strip("-")
    involved = {"apiVersion": "v1", "kind": "ConfigMap", **{key: record[key] for key in ("name", "namespace", "uid")}}
    event = event_object(
        unique_name(record["name"][:200]),
        {"module": str(owner), "kernel-version": label, "image": image},
        involved,
        kind="Warning" if stage == "Failed" else "Normal",
        reason=work + stage,
        message=f"{work} {_PHRASES[stage]} for kernel {label}",
        moment=timestamp(),
    )
    client.create(Ref("events", namespace=owner.namespace), event)


def read_trigger(client: Client, owner: Owner, subject: str) -> str | None:
    found = client.find(record_ref(owner.namespace, owner.name), metadata_only=True)
    return (found["metadata"].get("annotations") or {}).get(_TRIGGER + subject) if found else None


def write_trigger(client: Client, owner: Owner, subject: str, note: str) -> None:
    _record(client, owner)
    client.patch_metadata(record_ref(owner.namespace, owner.name), {"annotations": {_TRIGGER + subject: note}})


def _record(client: Client, owner: Owner) -> Object:
    """Its metadata. A build may come before any node has the driver; an empty record is taken over later."""
    ref = record_ref(owner.namespace, owner.name)
    found = client.find(ref, metadata_only=True)
    if found is None:
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": ref.name, "labels": owner.labels}}
        client.create(replace(ref, name=""), body)
        found = client.get(ref, metadata_only=True)
    return dict(found["metadata"])

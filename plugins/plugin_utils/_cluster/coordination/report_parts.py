"""Each slice's part of a report, in a ConfigMap, since slices share no disk."""

import base64
import json
import zlib
from collections.abc import Sequence
from datetime import datetime

from ....module_utils._codec import decode, dumps, fingerprint
from ....module_utils._errors import KmodError
from ..._models.formats import refuse_newer
from ..._models.outcome import Outcome
from ..api.client import Client, Object, Ref
from .budget_lease import KEPT_FOR

LABEL = "baremetal.kmod/report"
FORMAT = 1
_KEY = "nodes.json.gz"
_GZIP = 31
_LARGEST = 1000 * 1024  # a ConfigMap may hold 1 MiB
_LARGEST_UNPACKED = 256 << 20


def exchange(client: Client, namespace: str, run: str, part: str, outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """Stores this part and returns the others, oldest first. So of two slices that end together, one sees both."""
    maps, group = Ref("configmaps", namespace=namespace), fingerprint(run)[:16]
    name = f"kmod-report-{group}-{part}"
    metadata = {"name": name, "labels": {LABEL: group}}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **packed(run, outcomes)}
    now = _written(client.apply(Ref("configmaps", name, namespace), body))
    for old in client.list_metadata(maps, labels=f"{LABEL},{LABEL}!={group}"):
        if now - datetime.fromisoformat(old["creationTimestamp"]).timestamp() > 7 * KEPT_FOR:
            client.delete(Ref("configmaps", old["name"], namespace), old["uid"])
    found = sorted(
        client.list_objects(maps, labels=f"{LABEL}={group}"), key=lambda one: one["metadata"]["creationTimestamp"]
    )
    return [unpacked(one) for one in found if one["metadata"]["name"] != name]


def packed(run: str, outcomes: Sequence[Outcome]) -> Object:
    content = zlib.compress(dumps(list(outcomes)).encode(), wbits=_GZIP)
    if len(content) > _LARGEST:
        raise KmodError(f"the outcomes of {len(outcomes)} hosts do not fit in a ConfigMap; use more slices")
    return {"data": {"format": str(FORMAT), "run": run}, "binaryData": {_KEY: base64.b64encode(content).decode()}}


def unpacked(stored: Object) -> list[Outcome]:
    where, written_as = f"the ConfigMap {stored['metadata']['name']}", (stored.get("data") or {}).get("format", "")
    refuse_newer(where, written_as, FORMAT)
    try:
        text = zlib.decompressobj(_GZIP).decompress(base64.b64decode(stored["binaryData"][_KEY]), _LARGEST_UNPACKED)
        return [decode(Outcome, one) for one in json.loads(text)]
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise KmodError(f"{where} is damaged ({error}); delete it") from None


def _written(stored: Object) -> float:
    """By the API server's clock."""
    times = [each["time"] for each in stored["metadata"].get("managedFields") or () if each.get("time")]
    return datetime.fromisoformat(max(times, default=stored["metadata"]["creationTimestamp"])).timestamp()

"""The Lease in which every rollout of a cluster says what it takes of the budget. Each write names what it read."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from ....module_utils._codec import decode, dumps, encode
from ....module_utils._errors import KmodError
from ..._models.formats import read_json
from ..api.client import Client, ConflictError, NotFoundError, Object, Ref
from . import leases

NAME = "baremetal-kmod-rollout"
ANNOTATION = "baremetal.kmod/budget"
FORMAT = 1
KEPT_FOR = 24 * 3600
_LARGEST = 192 * 1024  # an object's annotations may have 256 KiB


@dataclass(frozen=True)
class Share:
    """One ansible-playbook's. Nodes go by their names in the cluster, and only a few of each kind are named."""

    title: str = ""  # for messages
    slice_of: str = ""
    hosts: str = ""  # a fingerprint, by which a slice that is run again is known
    attempt: int = 0
    beat: int = 0  # grows with each write
    duration: int = leases.DURATION  # of a silence that means death
    written: int = 0  # by the API server's clock; filled in by the next to read it
    changes: tuple[str, ...] = ()  # NAMESPACE/NAME@VERSION
    nodes: int = 0  # its own
    roll: str = ""  # a short hash of each, by which slices that overlap count a node once
    fleet: int = 0  # those of all slices, as far as the cluster shows them
    width: int = 0
    turns: dict[str, bool] = field(default_factory=dict)  # and whether each is a canary
    lost: tuple[str, ...] = ()  # the turns that it had when it was found dead
    down: dict[str, str] = field(default_factory=dict)
    more_down: int = 0
    stranded: tuple[str, ...] = ()
    proofs: dict[str, int] = field(default_factory=dict)
    failed: tuple[str, ...] = ()
    failures: int = 0
    stopped: str = ""
    cancelled: bool = False
    crowded: bool = False  # it stopped for want of room
    done: bool = False  # it will start no further change


@dataclass(frozen=True)
class Shares:
    version: str = ""  # the Lease's resourceVersion; empty if there is none
    runs: dict[str, Share] = field(default_factory=dict)


def read(client: Client, namespace: str) -> Shares:
    ref = leases.lease_ref(namespace, NAME)
    lease = client.find(ref)
    return parse(lease, ref) if lease else Shares()


def write(client: Client, namespace: str, shares: Shares) -> Shares | None:
    """None if someone else has written since `shares` was read."""
    ref, metadata = leases.lease_ref(namespace, NAME), {"annotations": {ANNOTATION: text_of(shares.runs)}}
    spec = {"renewTime": leases.timestamp()}
    if not shares.version:
        return read(client, namespace) if leases.create(client, ref, metadata, spec) else None
    try:
        return parse(
            client.patch(ref, {"metadata": {**metadata, "resourceVersion": shares.version}, "spec": spec}), ref
        )
    except (ConflictError, NotFoundError):
        return None


def text_of(runs: Mapping[str, Share]) -> str:
    """If there is not room for all, the oldest that hold no node are left out."""
    blank = encode(Share())
    kept = {run: {k: v for k, v in encode(share).items() if v != blank[k]} for run, share in runs.items()}
    idle = [run for run, share in runs.items() if share.written and not (share.turns or share.lost)]
    idle.sort(key=lambda run: -runs[run].written)
    while len(text := dumps({"format": FORMAT, "runs": kept})) > _LARGEST and idle:
        del kept[idle.pop()]
    return text


def parse(lease: Object, ref: Ref) -> Shares:
    metadata = lease["metadata"]
    try:
        data = read_json(str(ref), (metadata.get("annotations") or {}).get(ANNOTATION) or "{}", FORMAT)
        runs = decode(Shares, data).runs
    except ValueError as error:
        raise KmodError(f"{ref} is damaged ({error}). Delete it while no rollout runs.") from None
    times = [each["time"] for each in metadata.get("managedFields") or () if each.get("time")]
    now = int(datetime.fromisoformat(max(times)).timestamp() if times else time.time())
    dated = {run: replace(share, written=share.written or now) for run, share in runs.items()}
    return Shares(metadata["resourceVersion"], {run: one for run, one in dated.items() if now - one.written < KEPT_FOR})

"""Closing a Node to new Pods, and the annotation that says it was us and lets a later run finish the job."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from ....module_utils import _codec
from ....module_utils._errors import KmodError
from ..._models.formats import read_json
from ..._models.waiting import Attempts
from ..api.client import Client, ConflictError, Object, Ref

ROLLOUT_KEY = "baremetal.kmod/rollout"  # of the annotation and of the taint
FORMAT = 1


@dataclass(frozen=True)
class Mark:
    """A node's turn has begun and has not ended well. Drivers are keyed by namespace/name."""

    format: int = FORMAT
    closed: str = ""  # cordon or taint, if we closed the Node
    ran: dict[str, str] = field(default_factory=dict)  # the fingerprint of each build from before; empty for none
    resources: tuple[str, ...] = ()  # the extended resources that were allocatable
    serving: tuple[str, ...] = ()  # the drivers whose plugin had a Pod here
    versions: dict[str, str] = field(default_factory=dict)  # of the builds in `ran`
    bystanders: tuple[str, ...] = ()  # those of `ran` that were not in the turn's input

    def unproven(self, turn_of: Collection[str] | None = None) -> list[str]:
        """The drivers that may have no working device, and that a turn with this input will not check."""
        return [key for key in self.ran if turn_of is None or key not in (*turn_of, *self.bystanders)]

    def joined(self, fresh: Mark) -> Mark:
        """What an unfinished turn noted is older than `fresh`, so it wins."""
        ran, asked = {**fresh.ran, **self.ran}, {*self.unproven(()), *fresh.unproven(())}
        return replace(
            self,
            ran=ran,
            serving=(*self.serving, *(key for key in fresh.serving if key not in self.ran)),
            versions={**fresh.versions, **self.versions},
            bystanders=tuple(key for key in ran if key not in asked),
        )

    def only(self, keys: Collection[str]) -> Mark:
        return replace(
            self,
            ran={key: build for key, build in self.ran.items() if key in keys},
            serving=tuple(key for key in self.serving if key in keys),
            versions={key: version for key, version in self.versions.items() if key in keys},
            bystanders=tuple(key for key in self.bystanders if key in keys),
        )


def read_mark(node: Object) -> Mark | None:
    metadata = node["metadata"]
    text = (metadata.get("annotations") or {}).get(ROLLOUT_KEY)
    if text is None:
        return None
    where = f"the annotation {ROLLOUT_KEY} of Node {metadata['name']}"
    try:
        data = read_json(where, text, FORMAT)
        return _codec.decode(Mark, data)
    except ValueError as error:
        raise KmodError(f"{where} is damaged ({error}). Delete it, and uncordon the Node if need be.") from None


def why_unavailable(node: Object) -> Literal["", "cordoned", "not ready", "left by a rollout"]:
    if not is_node_ready(node):
        return "not ready"
    if ROLLOUT_KEY in (node["metadata"].get("annotations") or {}):
        return "left by a rollout"
    return "cordoned" if node["spec"].get("unschedulable") else ""


def is_node_ready(node: Object) -> bool:
    conditions = node.get("status", {}).get("conditions") or ()
    return all(condition["status"] == "True" for condition in conditions if condition["type"] == "Ready")


def close_node(client: Client, name: str, method: str, fresh: Mark) -> Mark:
    """`method` is cordon, taint or none."""

    def patch_for(node: Object) -> Object:
        mark, spec = (read_mark(node) or fresh).joined(fresh), {}
        how = mark.closed or method
        if how == "cordon" and not node["spec"].get("unschedulable"):
            spec = {"spec": {"unschedulable": True}}
        elif how == "taint":
            ours = {"key": ROLLOUT_KEY, "effect": "NoSchedule"}
            return _marked(replace(mark, closed=how), {"spec": {"taints": [*_other_taints(node), ours]}})
        return _marked(replace(mark, closed=how) if spec else mark, spec)

    return read_mark(update_node(client, name, patch_for)) or fresh


def reopen_node(client: Client, name: str, unless: Collection[str] = ()) -> None:
    """Lifts only what we put there. If the mark has drivers of `unless`, the Node stays closed for those alone."""

    def patch_for(node: Object) -> Object:
        mark = read_mark(node)
        if mark is None:
            return {}
        if (rest := mark.only(unless)).ran:
            return {} if rest == mark else _marked(rest, {})
        undone: Object = {"cordon": {"unschedulable": None}, "taint": {"taints": _other_taints(node)}}
        return {"metadata": {"annotations": {ROLLOUT_KEY: None}}, "spec": undone.get(mark.closed, {})}

    update_node(client, name, patch_for)


def update_node(client: Client, name: str, patch_for: Callable[[Object], Object]) -> Object:
    """Writes a patch only to the Node that it was worked out from."""
    ref = Ref("nodes", name)
    for __ in Attempts(client.timeout):
        node = client.get(ref)
        patch = patch_for(node)
        if not patch:
            return node
        patch.setdefault("metadata", {})["resourceVersion"] = node["metadata"]["resourceVersion"]
        try:
            return client.patch(ref, patch)
        except ConflictError as error:
            conflict = error
    raise conflict


def _marked(mark: Mark, patch: Object) -> Object:
    return {**patch, "metadata": {"annotations": {ROLLOUT_KEY: _codec.dumps(mark)}}}


def _other_taints(node: Object) -> list[Object]:
    return [taint for taint in node["spec"].get("taints") or () if taint["key"] != ROLLOUT_KEY]

"""Tolerations, by Kubernetes' rules and in its spelling."""

from ..schema.types import Choice, FieldType, Integer, ListOf, RecordOf, Section
from .model import Toleration
from .names import LABEL_KEY, LABEL_VALUE


def _toleration(section: Section) -> Toleration:
    exists = section.get("operator") == "Exists"
    if "key" not in section and not exists:
        section.error("operator", "must be Exists when there is no key")
    if exists and section.get("value"):
        section.error("value", "must be empty when the operator is Exists")
    if "tolerationSeconds" in section and section.get("effect") != "NoExecute":
        section.error("effect", "must be NoExecute when tolerationSeconds is set")
    value = None if exists else section.get("value", "")
    return Toleration(section.get("key", ""), value, section.get("effect", ""), section.get("tolerationSeconds"))


_FIELDS: dict[str, FieldType] = {
    "key": LABEL_KEY,
    "operator": Choice(("Equal", "Exists")),
    "value": LABEL_VALUE,
    "effect": Choice(("NoSchedule", "PreferNoSchedule", "NoExecute")),
    "tolerationSeconds": Integer(),
}
TOLERATIONS = ListOf(RecordOf(_FIELDS).then(_toleration))

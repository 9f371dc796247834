"""The Kubernetes objects that a driver lists under `resources`. The API server judges most of their content."""

import json

from ..schema.problems import Field, shown
from ..schema.types import FieldType, ListOf, MapOf, RecordOf, Schema, Text, unexpected
from .model import KubernetesObject
from .names import DNS_LABEL, LABEL_KEY, LABEL_VALUE

_IDENTITY = {
    "apiVersion": Text(r"(?:[a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+", "an API version such as v1 or storage.k8s.io/v1"),
    "kind": Text(r"[A-Z][A-Za-z0-9]*", "a kind such as CSIDriver"),
    "metadata": RecordOf(
        {
            "name": Text(r"(?!\.\.?$)[^/%\s]{1,253}", "an object's name"),
            "namespace": DNS_LABEL,
            "labels": MapOf(LABEL_KEY, LABEL_VALUE),
            "annotations": MapOf(LABEL_KEY, Text(empty=True)),
        },
        required=("name",),
    ),
}


class _Companion(FieldType):
    def _read(self, field: Field) -> KubernetesObject | None:
        if not isinstance(field.value, dict):
            raise unexpected("a Kubernetes object", field.value)
        problems = len(field.findings.errors)
        for name, field_type in _IDENTITY.items():
            if field.value.get(name) is None:
                field.child(name).error("is required")
            else:
                field_type.read(field.child(name))
        if (field.value.get("apiVersion"), field.value.get("kind")) == ("v1", "Secret"):
            _check_secret(field)
        try:
            json.dumps(field.value, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("holds a date or another value that JSON lacks; put it in quotes") from None
        return field.value if len(field.findings.errors) == problems else None

    def _schema(self) -> Schema:
        return RecordOf(_IDENTITY, tuple(_IDENTITY)).schema() | {"additionalProperties": True}


def _check_secret(secret: Field) -> None:
    """The API server would refuse these too, but it quotes them."""
    for part in map(secret.child, ("data", "stringData")):
        if isinstance(part.value, dict):
            for entry in map(part.child, part.value):
                if not isinstance(entry.value, str):
                    entry.error("a Secret's value must be text; put it in quotes")
        elif part.value is not None:
            part.error("must be a mapping of names to text")


def _each_once(objects: tuple[KubernetesObject, ...]) -> tuple[KubernetesObject, ...]:
    seen = set()
    for each in objects:
        group, metadata = each["apiVersion"].rpartition("/")[0], each["metadata"]
        identity = (group, each["kind"], metadata.get("namespace"), metadata["name"])
        if identity in seen:
            raise ValueError(f"lists the {each['kind']} {shown(metadata['name'])} twice")
        seen.add(identity)
    return objects


COMPANIONS = ListOf(_Companion(), most=100).then(_each_once)

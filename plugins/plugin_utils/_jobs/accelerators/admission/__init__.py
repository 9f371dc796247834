"""What a family does to Pods as they are created: as policies in the API server, or else with the vendor's webhook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from ...._cluster.api.client import Client, NotFoundError, Object
from ...._cluster.module.objects import Kinds
from ...._spec.accelerators import Defaults, FpgaMapping
from ...._spec.fields.model import Driver
from . import fpga, sgx
from .policies import GROUP
from .webhooks import certificate, webhook_objects

KINDS = ("sgx", "fpga")


def owner_of(kind: str) -> str:
    return f"admit.{kind}"


@dataclass
class Admission:
    client: Client

    def __post_init__(self) -> None:
        self._kinds = Kinds(self.client)
        # Hosts must share one certificate, whatever else their inputs say.
        self._certificate = cache(partial(certificate, self.client))

    def driver(self, kind: str, way: str, defaults: Defaults, mappings: Sequence[FpgaMapping]) -> Driver:
        """A Module of nothing but objects. Raises KmodError."""
        api = self._policy_api() if way != "webhook" else ""
        if way == "policy" and not api:
            raise NotFoundError(
                "the cluster does not serve MutatingAdmissionPolicy, which needs Kubernetes 1.36, or 1.34 with its "
                "feature gate; set accelerators_admission to auto or webhook"
            )
        objects: list[Object]
        if api:
            objects = sgx.policies(api) if kind == "sgx" else fpga.policies(api, mappings)
        else:
            content = self._certificate(kind, defaults.namespace)
            objects = webhook_objects(self.client, kind, defaults, mappings, content)
        return Driver(owner_of(kind), defaults.namespace, resources=tuple(objects))

    def _policy_api(self) -> str:
        for api in (f"{GROUP}/v1", f"{GROUP}/v1beta1"):
            try:
                self._kinds.locate({"apiVersion": api, "kind": "MutatingAdmissionPolicy", "metadata": {"name": ""}}, "")
            except NotFoundError:
                continue
            return api
        return ""

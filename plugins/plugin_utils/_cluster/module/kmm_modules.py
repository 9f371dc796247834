"""The Modules of a cluster that has KMM's CRD."""

from ....module_utils._errors import KmodError
from ..api.client import Client, NotFoundError, Object, Ref

_API = "kmm.sigs.x-k8s.io/v1beta1"


def modules_ref(namespace: str, name: str = "") -> Ref:
    return Ref("modules", name, namespace, _API)


def read_modules(client: Client, namespace: str, name: str) -> list[Object]:
    """One Module, those of a namespace, or with neither given all."""
    try:
        if name:
            return [client.get(modules_ref(namespace, name))]
        return list(client.list_objects(modules_ref(namespace)))
    except NotFoundError:
        if name and client.find(Ref("", api=_API)):
            raise KmodError(f"the cluster has no Module {namespace}/{name}") from None
        raise KmodError(f"the cluster does not have KMM's CRD for Modules of {_API}") from None

"""The ConfigMaps and Secrets that the input names: among the manifests, then in the cluster."""

from collections.abc import Callable
from dataclasses import dataclass

from ...module_utils._errors import KmodError
from .. import _cluster, _spec


@dataclass(frozen=True)
class DataObjects:
    spec: _spec.Spec
    connect: Callable[[], _cluster.Client | None]

    def data(self, kind: str, namespace: str, name: str) -> dict[str, bytes]:
        """`kind` is ConfigMap or Secret."""
        found = self.spec.data(kind, namespace, name)
        if found is None and (client := self.connect()):
            found = _cluster.read_data(client, kind, namespace, name)
        if found is None:
            raise self._missing(kind, namespace, name)
        return found

    def credentials(self, driver: _spec.Driver) -> bytes | None:
        """The Docker config of the driver's pull Secret, if it names one."""
        if driver.pull_secret is None:
            return None
        found = self.spec.pull_secret(driver.namespace, driver.pull_secret)
        if found is None and (client := self.connect()):
            found = _cluster.pull_secret(client, driver.namespace, driver.pull_secret)
        if found is None:
            raise self._missing("pull Secret", driver.namespace, driver.pull_secret)
        return found

    def _missing(self, kind: str, namespace: str, name: str) -> KmodError:
        where = "the manifests" + (" or in the cluster" if self.connect() else "")
        return KmodError(f"the {kind} {namespace}/{name} is not among {where}")

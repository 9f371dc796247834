"""A machine's place in the cluster, read at most once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ....module_utils._errors import KmodError
from ... import _cluster
from ..._cluster.node.lookup import NoNodeError
from ..._models.cluster_node import ClusterNode


@dataclass
class NodeLookup:
    connect: Callable[[], _cluster.Client | None]
    names: tuple[str, str]  # as configured, and by the machine's own account

    @cached_property
    def client(self) -> _cluster.Client | None:
        return self.connect()

    @cached_property
    def _found(self) -> ClusterNode | KmodError | None:
        try:
            return _cluster.find_node(self.client, self.names) if self.client else None
        except KmodError as error:
            return error

    @property
    def node(self) -> ClusterNode | None:
        return self._found if isinstance(self._found, ClusterNode) else None

    @property
    def error(self) -> KmodError | None:
        """Why there is no Node, although a cluster was asked for."""
        return self._found if isinstance(self._found, KmodError) else None

    def pause_of(self, key: str) -> str:
        """What in the cluster pauses this driver here. Raises KmodError if that cannot be known."""
        if self.error and not isinstance(self.error, NoNodeError):
            raise self.error
        if self.node and self.node.paused:
            return f"Node {self.node.name}"
        namespace, __, name = key.partition("/")
        return "its record" if self.client and _cluster.is_record_paused(self.client, namespace, name) else ""

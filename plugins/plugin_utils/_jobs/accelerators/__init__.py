"""The accelerators role: look at each host, make way in the cluster, prepare the host, then label and deploy."""

from .cluster import ClusterRun
from .host import HostRun
from .request import AcceleratorRequest

__all__ = ["AcceleratorRequest", "ClusterRun", "HostRun"]

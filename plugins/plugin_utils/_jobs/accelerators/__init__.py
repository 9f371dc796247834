"""The accelerators role: look at each host, withdraw its plugins, prepare the host, then label and deploy."""

from .choice import AcceleratorRequest
from .cluster import ClusterRun
from .host import HostRun

__all__ = ["AcceleratorRequest", "ClusterRun", "HostRun"]

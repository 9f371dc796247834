"""Whether every driver would work on kernels that no node has to run yet."""

from .examination import Demands
from .job import HostPreflight, Preflight, merged

__all__ = ["Demands", "HostPreflight", "Preflight", "merged"]

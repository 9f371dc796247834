"""The cluster's side of each Module: its plugin and companions, its record, and the guard on its namespace."""

from .claims import HostInput, WorkloadSettings
from .job import reconcile
from .results import Results, Trouble, with_trouble

__all__ = ["HostInput", "Results", "Trouble", "WorkloadSettings", "reconcile", "with_trouble"]

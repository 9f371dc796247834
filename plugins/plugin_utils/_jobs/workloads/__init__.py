"""The cluster's side of each Module: its plugin and companions, its record, and the guard on its namespace."""

from .claims import HostInput, WorkloadSettings
from .job import reconcile
from .results import HostProblems, Results, with_problems

__all__ = ["HostInput", "HostProblems", "Results", "WorkloadSettings", "reconcile", "with_problems"]

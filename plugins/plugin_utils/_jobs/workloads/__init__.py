"""The cluster's side of each Module: its plugin and companions, its record, and the guard on its namespace."""

from .claims import HostInput, Settings
from .job import reconcile
from .results import Results, Trouble, with_trouble

__all__ = ["HostInput", "Results", "Settings", "Trouble", "reconcile", "with_trouble"]

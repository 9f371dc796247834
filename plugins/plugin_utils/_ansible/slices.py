"""A run's place among slices, from the play's variables."""

from __future__ import annotations

from .._jobs.slices import VARIABLES, Slicing, slicing_from
from .action import Action


def slicing_of(action: Action) -> Slicing:
    hosts = [str(host) for host in action.variables["ansible_play_hosts_all"]]
    return slicing_from(action.values_of(VARIABLES), hosts, len(action.variables["groups"]["all"]))

"""What the hosts of a play have registered, for the report. It also accounts for hosts that dropped out on the way."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...module_utils._errors import KmodError
from .._jobs.apply.link import UnreachableError
from .._models.plain import plain
from .action import Action
from .calls import CALL_KEY, is_ours
from .hosts import is_chosen

_DROPPED_EARLIER = "it dropped out of the run at an earlier task"


class Registered:
    def __init__(self, action: Action, *names: str) -> None:
        """`names` are the variables that the tasks register, in the tasks' order."""
        self._action, self._names = action, names
        self.hosts: list[str] = plain(action.variables["ansible_play_hosts_all"])
        self._gone = set(self.hosts).difference(plain(action.variables["ansible_play_hosts"]))

    def of(self, host: str) -> tuple[dict[str, Mapping[str, Any]], KmodError | None]:
        """The host's results by their variables, and why it dropped out, if it did. Neither, if it took no part."""
        variables = self._action.variables["hostvars"][host]
        results = {name: variables.get(name) or {} for name in self._names}
        if host not in self._gone:
            return results, _failure_among(results)
        if not is_chosen(self._action, host):
            return {name: {} for name in results}, None
        # What Ansible registers for a task that it has ended names no call.
        call = self._action.call
        current = {name: one if one.get(CALL_KEY, call) == call else {} for name, one in results.items()}
        first = self._names[0]
        if current[first]:
            return current, _failure_among(current)
        return current, self._earlier_failure(host, failed_before=bool(results[first].get("error")))

    def _earlier_failure(self, host: str, failed_before: bool) -> KmodError | None:
        play = self._action.play
        if host in self._sound:
            # It failed in an earlier play, or the user ended it with `meta: end_host`. Ansible does not say which.
            return KmodError(_DROPPED_EARLIER) if failed_before or is_ours(play) else None
        # Under `serial`, Ansible names only the failed hosts of the current batch.
        failed = play.serial or host in self._action.variables["ansible_failed_hosts"]
        return KmodError(_DROPPED_EARLIER) if failed else UnreachableError(_DROPPED_EARLIER)

    @cached_property
    def _sound(self) -> set[str]:
        """The hosts that are reachable and have not failed in this play."""
        return set(plain(self._action.variables["ansible_current_hosts"]))


def _failure_among(results: Mapping[str, Mapping[str, Any]]) -> KmodError | None:
    """Our tasks put a host's failure off until after the report. One that did fail was cut short, as by a timeout."""
    for result in results.values():
        if result.get("unreachable") or result.get("failed"):
            kind = UnreachableError if result.get("unreachable") else KmodError
            return kind(str(plain(result.get("msg")) or "a task failed, and no reason was given"))
    return None

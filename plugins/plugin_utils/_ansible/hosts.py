"""Another host's variables as its own task would see them, for a task that runs once for all hosts.

`hostvars` will not do: it lacks the variables of the play and of its roles. Nor will a result that each host
registers, since it would show secrets.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ansible import template
from ansible.errors import AnsibleError

from ...module_utils._errors import KmodError
from .._models.plain import plain
from .calls import is_ours
from .run_once import noted, runs_alone
from .variables import evaluated

if TYPE_CHECKING:
    from .action import Action

CLUSTERS_AT_ONCE = 16

# What a role's defaults mostly are. Compiling a template takes a millisecond; following a name takes none.
_REFERENCE = re.compile(r"\{\{ (\w+)(?: \| default\([^(),]*\))? \}\}")
_LONGEST_CHAIN = 8


def batch_of(action: Action) -> list[str]:
    """The hosts that this run of the task speaks for."""
    variables = action.variables
    hosts = [variables["inventory_hostname"]] if runs_alone(action) else variables["ansible_play_batch"]
    return [host for host in plain(hosts) if is_chosen(action, host)]


def has_chosen_host(action: Action) -> bool:
    """A task that runs once may do so on a host that is left out, for the sake of the others."""
    variables = action.variables
    for_all = action._task.run_once and not runs_alone(action)
    hosts = variables["ansible_play_hosts_all"] if for_all else [variables["inventory_hostname"]]
    return any(is_chosen(action, str(host)) for host in hosts)


def is_chosen(action: Action, host: str) -> bool:
    """Whether `kernel_modules_hosts` lets one of our playbooks act on the host. It does not bind a user's own play.

    The playbooks' first task ends the other hosts, but a flag such as --start-at-task can pass over that task.
    """
    if not is_ours(action._task.get_play()):
        return True
    if host == action.variables["inventory_hostname"]:
        variables, templar = action.variables, action._templar
    else:
        view = HostView(action, host)
        variables, templar = view.variables, view.templar
    pattern = evaluated(variables.get("kernel_modules_hosts"), variables, templar) or "all"
    inventory = action._task.get_variable_manager()._inventory
    if pattern == "all" or not inventory.hosts:  # with no inventory, the host is the implicit localhost
        return True
    try:
        matches = inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)
    except AnsibleError as error:
        raise KmodError(f"kernel_modules_hosts: {error.message}") from None
    return any(match.name == host for match in matches)


def earlier_nodes(action: Action, batch: list[str]) -> list[tuple[str, str]]:
    """The names of the hosts whose turn is over, under `serial` or the free strategy."""

    def names(host: str) -> list[str]:
        node = action.variables["hostvars"][host].get("kernel_modules_result", {}).get("node")
        return [plain(node["node_name"]), plain(node["hostname"])] if node else []

    if runs_alone(action):
        with noted(action, "nodes", batch[0], names(batch[0])) as notes:
            found = [note for host, note in notes.items() if host != batch[0]]
    else:
        hosts = plain(action.variables["ansible_play_hosts_all"])
        found = [names(host) for host in hosts[: hosts.index(batch[0])]] if batch else []
    return [(note[0], note[1]) for note in found if note]


class HostView:
    def __init__(self, action: Action, host: str) -> None:
        self._task = task = action._task
        self._sources = action.sources
        manager = task.get_variable_manager()
        self.variables = manager.get_vars(
            play=task.get_play(),
            host=manager._inventory.get_host(host),
            task=task,
            _hosts=action.variables["ansible_play_batch"],
            _hosts_all=action.variables["ansible_play_hosts_all"],
        )
        self.templar = action._templar.copy_with_new_env(available_variables=self.variables)

    def options(self, variable: str, wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Only the wanted ones are evaluated."""
        raw = self.variables.get(variable)
        if isinstance(raw, dict):
            raw = {name: raw[name] for name in raw if wanted(name)}
            with contextlib.suppress(KmodError):  # `default` may yet cure it
                return dict(self._evaluated({name: self._followed(value) for name, value in raw.items()}))
        found = self._evaluated(raw)
        if not isinstance(found, dict):
            raise KmodError(f"per_host: the variable {variable} must be a dict of options")
        return found

    def environment(self) -> dict[str, str]:
        """The `environment` keyword of the play and the blocks around the task, of which the innermost wins."""
        layers = self._evaluated(self._inherited("environment"))
        pairs = (pair for layer in layers if isinstance(layer, dict) for pair in layer.items())
        return {name: str(value) for name, value in pairs if value is not None}

    def defaults(self, *names: str) -> dict[str, Any]:
        """What `module_defaults` around the task has for those groups and actions. A later name wins."""
        merged = {name: options for layer in self._inherited("module_defaults") for name, options in layer.items()}
        found = [self._evaluated(merged[name]) for name in names if name in merged]
        return {name: value for options in found for name, value in options.items()}

    def _inherited(self, keyword: str) -> list[Any]:
        # The task's own copy has been templated for one host already.
        given = self._task._parent._get_parent_attribute(keyword)
        return given if isinstance(given, list) else [given] if isinstance(given, (dict, str)) else []

    def _followed(self, value: Any) -> Any:
        for __ in range(_LONGEST_CHAIN):
            reference = _REFERENCE.fullmatch(value) if isinstance(value, str) and _is_trusted(value) else None
            if not reference or reference[1] not in self.variables:
                break
            value = self.variables[reference[1]]
        return value

    def _evaluated(self, value: Any) -> Any:
        return evaluated(value, self.variables, self.templar, self._sources)


def _is_trusted(text: str) -> bool:
    """Whether Ansible would take it for a template. ansible-core 2.18 marks the others instead."""
    ask = getattr(template, "is_trusted_as_template", None)
    return bool(ask(text)) if ask else not hasattr(text, "__UNSAFE__")

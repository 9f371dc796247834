"""Another host's variables as its own task would see them, for a task that runs once for all hosts.

`hostvars` will not do: it lacks the variables of the play and of its roles. Nor will a result that each host
registers, since it would show secrets.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._errors import KmodError
from .._plain import plain


class HostView:
    def __init__(self, action: ActionBase, host: str) -> None:
        self._task = task = action._task
        manager = task.get_variable_manager()
        self._variables = manager.get_vars(
            play=task.get_play(),
            host=manager._inventory.get_host(host),
            task=task,
            _hosts=action._templar.available_variables["ansible_play_batch"],
            _hosts_all=action._templar.available_variables["ansible_play_hosts_all"],
        )
        self._templar = action._templar.copy_with_new_env(available_variables=self._variables)

    def options(self, variable: str, wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Each template costs about a millisecond, so only the wanted ones are evaluated."""
        raw = self._variables.get(variable)
        found = self._evaluated({name: raw[name] for name in raw if wanted(name)} if isinstance(raw, dict) else raw)
        if not isinstance(found, dict):
            raise KmodError(f"per_host: the variable {variable} must be a dict of options")
        return found

    def environment(self) -> dict[str, str]:
        """The `environment` keyword of the play and the blocks around the task, of which the innermost wins."""
        # The task's own copy has been templated for one host already.
        given = self._task._parent._get_parent_attribute("environment")
        layers = self._evaluated(
            given if isinstance(given, list) else [given] if isinstance(given, (dict, str)) else []
        )
        pairs = (pair for layer in layers if isinstance(layer, dict) for pair in layer.items())
        return {name: str(value) for name, value in pairs if value is not None}

    def _evaluated(self, value: Any) -> Any:
        try:
            return plain(self._templar.template(value))
        except AnsibleError as error:
            raise KmodError(f"its variables cannot be evaluated: {error.message}") from None

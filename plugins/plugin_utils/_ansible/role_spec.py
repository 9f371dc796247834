"""The checks in the argument spec of the kernel_modules role, for the playbooks, which turn Ansible's own off.

That one forks for each host, and the main process keeps a copy of the spec with each result: 200 MiB at 1,000 hosts,
which every later fork then pays for. It also drops a host before the report and the failure budget can count it.

All the variables are `raw` or `str`, so only their choices can be wrong.
"""

from __future__ import annotations

from ...module_utils._errors import KmodError
from .._models.declarations import options_of
from .._spec.schema.problems import shown
from .action import Action

_CHOICES = {
    f"kernel_modules_{one.variable}": one.choices for one in options_of("kernel_modules").values() if one.choices
}


def check_role_variables(action: Action) -> None:
    """It does nothing outside the role."""
    if action.variables.get("ansible_role_name") == "baremetal.kmod.kernel_modules":
        for name, value in action.values_of(_CHOICES).items():
            if value is not None and str(value).strip() not in ("", *_CHOICES[name]):
                choices = ", ".join(_CHOICES[name])
                raise KmodError(f"{name}: must be one of {choices}, not '{shown(str(value))}'")

"""The checks in the argument spec of the kernel_modules role, for the playbooks, which turn Ansible's own off.

That one forks for each host, and the main process keeps a copy of the spec with each result: 200 MiB at 1,000 hosts,
which every later fork then pays for. It also drops a host before the report and the failure budget can count it.

All the variables are `raw` or `str`, so only their choices can be wrong.
"""

from __future__ import annotations

import yaml

from ...module_utils._errors import KmodError
from .._spec.schema.problems import shown
from .action import Action
from .calls import COLLECTION


def _read_choices() -> dict[str, list[str]]:
    text = (COLLECTION / "roles/kernel_modules/meta/argument_specs.yml").read_text(encoding="utf-8")
    options = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["argument_specs"]["main"]["options"]
    return {name: list(filter(None, option["choices"])) for name, option in options.items() if "choices" in option}


# Read as the plugin loads, so that Ansible's workers inherit it.
_CHOICES = _read_choices()


def check_role_variables(action: Action) -> None:
    """It does nothing outside the role."""
    if action.variables.get("ansible_role_name") == "baremetal.kmod.kernel_modules":
        for name, value in action.values_of(_CHOICES).items():
            if value is not None and str(value).strip() not in ("", *_CHOICES[name]):
                choices = ", ".join(_CHOICES[name])
                raise KmodError(f"{name}: must be one of {choices}, not '{shown(str(value))}'")

"""The `kernel_modules_rollout_*` variables, read into a policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._jobs.rollout.policy import RolloutPolicy
from .._models.declarations import ROLLOUT
from .._models.option import from_arguments

# The policy checks the choices itself, so that its error can name the variable.
POLICY_ARGUMENTS = {
    name.removeprefix("rollout_"): {"type": "raw" if one.choices else one.type} for name, one in ROLLOUT.items()
}


def policy_from(given: Mapping[str, Any] | None) -> RolloutPolicy:
    values = {name: value for name, value in (given or {}).items() if value not in (None, "")}
    texts = {name: str(value) for name, value in values.items() if POLICY_ARGUMENTS[name]["type"] == "raw"}
    return from_arguments(RolloutPolicy, values, **texts)

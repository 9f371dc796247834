"""A fragment for each module's declared options, such as baremetal.kmod.options.kmod."""

import json
from collections.abc import Mapping
from typing import Any

from ..plugin_utils._models.declarations import CLUSTER, environment_names
from ..plugin_utils._models.module_options import MODULES
from ..plugin_utils._models.option import Declaration


def _fragment(options: Mapping[str, Declaration]) -> str:
    """As JSON, which is YAML too."""
    fragment: dict[str, Any] = {"options": _documented(options)}
    if "cluster" in options:
        fragment["requirements"] = ["kubernetes 29 or newer on the controller if a cluster is used"]
    return json.dumps(fragment)


def _documented(options: Mapping[str, Declaration], parent: str = "") -> dict[str, Any]:
    found = {}
    for name, option in options.items():
        entry = {"description": option.description, **option.argument()}
        if option.options:
            entry["suboptions"] = _documented(option.options, name)
        elif (parent or name) in CLUSTER and (
            names := environment_names(f"{parent}_{name}".lstrip("_"), option.aliases)
        ):
            entry["description"] += f" Falls back to {' or '.join(f'E({one})' for one in names)}."
        found[name] = {key: value for key, value in entry.items() if key not in ("no_log", "options")}
    return found


ModuleDocFragment = type("ModuleDocFragment", (), {name.upper(): _fragment(one) for name, one in MODULES.items()})

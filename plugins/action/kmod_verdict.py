"""The action plugin of `kmod_verdict`: fails a host once its labels are corrected and the report is written."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils._ansible.action import Action
from ..plugin_utils._ansible.internals import OnController
from ..plugin_utils._ansible.results import as_failure, plugin_errors
from ..plugin_utils._models.option import ArgumentSpec
from ..plugin_utils._models.plain import plain


class ActionModule(OnController, Action):
    ARGUMENTS: ClassVar[ArgumentSpec] = {
        "errors": {"type": "list", "elements": "str", "default": []},
        "unreachable": {"type": "bool", "default": False},
        "job": {"type": "str"},
    }

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        errors, unreachable = arguments["errors"], arguments["unreachable"]
        if job := arguments["job"]:
            result = plain(self.variables["kernel_modules_result"])
            errors, unreachable = [result["error"]], result["node"]["unreachable"]
            if job != "rollout":  # whose result holds those of labelling too
                errors += plain(self.variables["kernel_modules_sync_result"].get("errors", []))
            if job != "status":
                errors += plugin_errors(self.variables)
        message = "\n".join(dict.fromkeys(filter(None, errors)))
        return as_failure(message, unreachable) if message else {}

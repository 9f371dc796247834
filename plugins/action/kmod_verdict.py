"""The action plugin of `kmod_verdict`: fails a host once its labels are corrected and the report is written."""

from typing import Any

from ..plugin_utils._ansible.action import Action, as_failure
from ..plugin_utils._ansible.internals import OnController
from ..plugin_utils._ansible.registered import HostResults
from ..plugin_utils._models.module_options import arguments_of


class ActionModule(OnController, Action):
    ARGUMENTS = arguments_of("kmod_verdict")

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        errors, unreachable = arguments["errors"], arguments["unreachable"]
        if arguments["registered"]:
            errors, unreachable = HostResults(self.variables, arguments["registered"]).failure(arguments["job"])
        message = "\n".join(dict.fromkeys(filter(None, errors)))
        return as_failure(message, unreachable) if message else {}

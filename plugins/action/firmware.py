"""The action plugin of `firmware`."""

import contextlib
from typing import Any

from ..module_utils._errors import KmodError
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._ansible.link import AnsibleLink
from ..plugin_utils._images import Images
from ..plugin_utils._jobs.apply.firmware import place_firmware
from ..plugin_utils._jobs.apply.options import Options
from ..plugin_utils._models.module_options import arguments_of
from ..plugin_utils._models.option import from_arguments
from ..plugin_utils._models.source import Source


class ActionModule(Action):
    ARGUMENTS = arguments_of("firmware")

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        source = None
        if arguments["state"] == "present":
            if not arguments["src"]:
                raise KmodError("src: needed unless `state` is absent")
            source = Source(path=str(self.find("src", arguments["src"])), firmware="/")
        host = self.variables["inventory_hostname"]
        options = from_arguments(Options, arguments, host=host, state="present", check_mode=self.check_mode)
        with contextlib.closing(AnsibleLink(self)) as link:
            report = place_firmware(arguments["name"], source, options, link, Images())
        return {**link.extras, **report.as_result(self.diff_mode)}

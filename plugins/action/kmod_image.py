"""The action plugin of `kmod_image`."""

from typing import Any

from ..module_utils._commands.converge import plan_as_diff
from ..plugin_utils import _spec
from ..plugin_utils._ansible.action import Action, as_stats
from ..plugin_utils._ansible.build import image_builder_for, targets_for
from ..plugin_utils._jobs.build.job import build_images
from ..plugin_utils._models.module_options import arguments_of


class ActionModule(Action):
    ARGUMENTS = arguments_of("kmod_image")

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        spec = self.load_spec(arguments)
        image_builder = image_builder_for(self, arguments, spec)
        found = build_images(image_builder, targets_for(self, arguments, spec), arguments["unmapped"] == "skip")
        lack = [] if spec.drivers else [_spec.NO_DRIVER]
        result: dict[str, Any] = {"changed": bool(found.steps), "images": found.rows}
        news = (row for row in found.rows if row["state"] != "present")
        images = {"{driver} {kernel} {architecture}".format_map(row): row["state"] for row in news}
        result |= as_stats({"job": "build", "check_mode": self.check_mode, "images": images}, partial=True)
        if warnings := [*spec.warnings, *lack, *found.warnings]:
            result["warnings"] = warnings
        if self.diff_mode and found.steps:
            result["diff"] = plan_as_diff(found.steps)
        return {**result, "failed": True, "msg": "\n".join(found.errors)} if found.errors else result

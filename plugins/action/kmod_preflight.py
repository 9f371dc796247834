"""The action plugin of `kmod_preflight`: checks one host's drivers against future kernels."""

import contextlib
from dataclasses import replace
from functools import partial
from typing import Any

from ..module_utils._codec import encode
from ..module_utils._commands.converge import plan_as_diff
from ..module_utils._errors import KmodError
from ..plugin_utils import _spec
from ..plugin_utils._ansible.action import Action, on_spoke
from ..plugin_utils._ansible.build import image_builder_for
from ..plugin_utils._ansible.link import AnsibleLink
from ..plugin_utils._ansible.surveys import given_kernels, labels_as_text
from ..plugin_utils._jobs.apply.job import failure
from ..plugin_utils._jobs.preflight import Demands, HostPreflight, Preflight
from ..plugin_utils._models.module_options import arguments_of
from ..plugin_utils._models.outcome import Outcome

_NO_KERNELS = "there are no kernels to check: give kernel_modules_kernels, a PreflightValidation or an inventory"


class ActionModule(Action):
    ARGUMENTS = arguments_of("kmod_preflight")

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        spec, kernels = self.load_spec(arguments), given_kernels(arguments["kernels"])
        listed = bool(kernels or spec.validations)
        if not spec.drivers:
            raise KmodError(_spec.NO_DRIVER)
        if not listed and not self.variables["groups"].get("all"):
            raise KmodError(_NO_KERNELS)
        spec = on_spoke(spec, arguments, anywhere=listed)
        demands = Demands(arguments["preflight_push"], arguments["preflight_signed"], arguments["unmapped"] == "skip")
        preflight, findings = Preflight(spec, image_builder_for(self, arguments, spec), demands), HostPreflight()
        with contextlib.closing(AnsibleLink(self)) as link:
            if listed:
                findings = preflight.of_kernels(kernels)
            elif spec.drivers:
                labels = labels_as_text(arguments["node_labels"] or {})
                findings = preflight.of_host(link, partial(self.connect, arguments), self._blank.node_name, labels)
        warnings = (*spec.warnings, *findings.warnings)
        outcome = replace(self._blank, kernel=findings.kernel, architecture=findings.architecture, warnings=warnings)
        result = {**link.extras, **self._result(outcome, findings), "changed": bool(findings.steps)}
        return {**result, "diff": plan_as_diff(findings.steps)} if self.diff_mode and findings.steps else result

    def refusal(self, error: KmodError) -> dict[str, Any]:
        """The host fails once the report is written."""
        return self._result(failure(self._blank, error), HostPreflight())

    @property
    def _blank(self) -> Outcome:
        host = str(self.variables["inventory_hostname"])
        return Outcome(host, str(self.given.get("node_name") or host))

    def _result(self, outcome: Outcome, findings: HostPreflight) -> dict[str, Any]:
        errors = [outcome.message] if outcome.failed else findings.errors()
        return {"node": encode(outcome), "findings": encode(findings), "errors": errors}

"""The options and the result of the actions that change a node's drivers."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from ...module_utils._codec import encode
from ...module_utils._commands.converge import plan_as_diff
from ...module_utils._errors import KmodError
from .. import _cluster, _report, _spec
from .._jobs.apply.job import failure
from .._jobs.apply.node_agent import AGENT_OPTIONS, requested_agent
from .._jobs.apply.options import Options
from .._models.outcome import Outcome
from .action import IMAGE_OPTIONS, INPUT_OPTIONS, Action
from .build import BUILD_OPTIONS
from .bundles import BUNDLE_OPTIONS
from .hub import SPOKE_OPTIONS, on_spoke
from .results import as_failure
from .role_spec import check_role_variables
from .surveys import labels_as_text
from .variables import VARIABLE_OPTIONS


class DriverAction(Action):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        **INPUT_OPTIONS,
        **BUNDLE_OPTIONS,
        **SPOKE_OPTIONS,
        **VARIABLE_OPTIONS,
        "state": {"type": "str", "choices": ["present", "absent", "previous", "query"], "default": Options.state},
        "prune": {"type": "bool", "default": Options.prune},
        "unmapped": {"type": "str", "choices": ["fail", "skip"], "default": Options.unmapped},
        "pull": {"type": "str", "choices": ["controller", "node"], "default": Options.pull},
        "node_name": {"type": "str"},
        "node_labels": {"type": "dict"},
        "activate": {"type": "str", "choices": ["live", "detached", "reboot"], "default": Options.activate},
        "reboot": {"type": "bool", "default": Options.reboot},
        "reboot_timeout": {"type": "int", "default": Options.reboot_timeout},
        "reconnect_timeout": {"type": "int", "default": Options.reconnect_timeout},
        "timeout": {"type": "int", "default": Options.timeout},
        "retry_failed": {"type": "bool", "default": Options.retry_failed},
        "firmware_path": {"type": "str", "default": Options.firmware_path},
        "set_firmware_class_path": {"type": "bool", "default": Options.set_firmware_class_path},
        "paused": {"type": "bool", "default": Options.paused},
        "label_prefix": {"type": "str", "default": Options.label_prefix},
        "plugin_timeout": {"type": "int", "default": Options.plugin_timeout},
        "fail_on_error": {"type": "bool", "default": True},
        "metrics_dir": {"type": "str"},
        **AGENT_OPTIONS,
        **BUILD_OPTIONS,
        **IMAGE_OPTIONS,
        **_cluster.CLUSTER_OPTIONS,
    }

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        check_role_variables(self)
        return super().checked(arguments)

    def load_spec(
        self, arguments: dict[str, Any], environment: dict[str, str] | None = None, *, modules_optional: bool = False
    ) -> _spec.Spec:
        return on_spoke(super().load_spec(arguments, environment, modules_optional=modules_optional), arguments)

    def options(self, arguments: dict[str, Any]) -> Options:
        names = [field.name for field in dataclasses.fields(Options)]
        given = {name: arguments[name] for name in names if arguments.get(name) is not None}
        labels = labels_as_text(given.get("node_labels", {}))
        given.update(host=self._host, node_labels=labels, check_mode=bool(self._task.check_mode))
        given["label_prefix"] = _cluster.check_prefix(arguments["label_prefix"])
        given["agent"] = requested_agent(arguments, self._host)
        return Options(**given, say=Display().display)

    def refusal(self, error: KmodError) -> dict[str, Any]:
        name = str(self.given.get("node_name") or self._host)
        return self._result(failure(Outcome(self._host, name), error), fatal=True)

    @property
    def _host(self) -> str:
        return str(self._task.delegate_to or self.variables["inventory_hostname"])

    def _result(self, outcome: Outcome, fatal: bool) -> dict[str, Any]:
        error = (outcome.message or "it failed, and no reason was given") if fatal else ""
        result = {"changed": outcome.changed, "node": encode(outcome), "error": error}
        if outcome.warnings:
            result["warnings"] = [f"{outcome.host}: {warning}" for warning in outcome.warnings]
        if self._task.diff and outcome.changed:
            result["diff"] = plan_as_diff(_report.plan(outcome))
        if fatal and boolean(self.given.get("fail_on_error", True), strict=False):
            result.update(as_failure(outcome.message, outcome.unreachable))
        return result

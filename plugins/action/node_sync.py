"""The face of `node_sync`. It runs on the controller alone."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

from ..module_utils._errors import KmodError
from ..plugin_utils import _cluster
from ..plugin_utils._plain import plain

ARGUMENTS = {
    "nodes": {"type": "raw", "required": True},
    "label_prefix": {"type": "str", "default": _cluster.DEFAULT_LABEL_PREFIX},
    "fail_on_error": {"type": "bool", "default": True},
    **_cluster.CLUSTER_OPTIONS,
}
_ERRORS_IN_MESSAGE = 10


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = {**super().run(tmp, task_vars), "changed": False, "nodes": [], "errors": []}
        try:
            return {**result, **self._sync(self._arguments())}
        except KmodError as error:
            return {**result, "failed": True, "msg": str(error), "errors": [str(error)]}

    def _arguments(self) -> dict[str, Any]:
        given = plain(self._task.args)
        checked = ArgumentSpecValidator(ARGUMENTS).validate(
            {name: value for name, value in given.items() if name == "nodes" or not _cluster.is_blank(value)}
        )
        if checked.error_messages:
            raise KmodError(f"node_sync: {'; '.join(checked.error_messages)}")
        return dict(checked.validated_parameters)

    def _sync(self, arguments: dict[str, Any]) -> dict[str, Any]:
        outcomes = _cluster.read_outcomes(arguments["nodes"])
        prefix = _cluster.check_prefix(arguments["label_prefix"])
        try:
            client = _cluster.connect(arguments, self._environ(), [Path(self._loader.get_basedir()), Path.cwd()])
        except KmodError as error:
            nodes = [_cluster.NodeResult(outcome.host, outcome.node_name, error=str(error)) for outcome in outcomes]
            return self._result(nodes, [str(error)], arguments["fail_on_error"])
        if client is None:
            return {"msg": "No cluster was asked for, so no Node was labelled."}
        nodes = _cluster.sync_nodes(client, outcomes, prefix, bool(self._task.check_mode))
        errors = [f"{node.host}: {node.error}" for node in nodes if node.error]
        return self._result(nodes, errors, arguments["fail_on_error"])

    def _environ(self) -> dict[str, str]:
        """Playbooks written for kubernetes.core set K8S_AUTH_* with the `environment` keyword too."""
        keyword: dict[str, Any] = {}
        self._compute_environment_string(keyword)
        return {**os.environ, **{name: str(value) for name, value in plain(keyword).items() if value is not None}}

    def _result(self, nodes: list[_cluster.NodeResult], errors: list[str], fail_on_error: bool) -> dict[str, Any]:
        result: dict[str, Any] = {
            "changed": any(node.changed for node in nodes),
            "nodes": [node.summary() for node in nodes],
            "errors": errors,
        }
        if warnings := [f"{node.host}: {warning}" for node in nodes for warning in node.warnings]:
            result["warnings"] = warnings
        if self._task.diff:
            result["diff"] = [node.diff() for node in nodes if node.changed]
        if errors and fail_on_error:
            more = ["... and more, in `errors`"] if len(errors) > _ERRORS_IN_MESSAGE else []
            result.update(failed=True, msg="\n".join(errors[:_ERRORS_IN_MESSAGE] + more))
        return result

"""The options that make a host's cluster a spoke, and that name the hub's own cluster."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import KmodError
from .. import _cluster, _spec
from .._spec.read.spokes import for_cluster
from .action import Action


def on_spoke(spec: _spec.Spec, arguments: dict[str, Any], anywhere: bool = False) -> _spec.Spec:
    """The input for the host's own cluster. With `anywhere`, a host in no cluster stands for them all."""
    name, labels = arguments.get("cluster_name"), arguments.get("cluster_labels")
    return spec if anywhere and name is None else for_cluster(spec, name, labels)


def connect_to_hub(action: Action, arguments: dict[str, Any]) -> _cluster.Client | None:
    """Never by the environment or the host's own cluster options, which are a spoke's."""
    if not arguments.get("hub_kubeconfig"):
        return None
    given = {"kubeconfig": arguments["hub_kubeconfig"], "context": arguments["hub_context"]}
    try:
        return _cluster.connect({**given, "api_timeout": arguments["api_timeout"]}, {}, action.search, action.read)
    except KmodError as error:
        raise KmodError(f"kernel_modules_hub_kubeconfig: {error}") from None

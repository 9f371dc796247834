"""The options of building and signing, and a workshop and its targets made from them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ansible.utils.display import Display

from ...module_utils._errors import KmodError
from .. import _cluster, _spec
from .._images import Images
from .._jobs.apply.converge import inspect
from .._jobs.apply.node_lookup import NodeLookup
from .._jobs.build import BuildSettings, BuildTarget, ImageBuilder, listed_targets, node_targets
from .._jobs.build.signing import Keys
from .action import Action
from .builder_host import shell_on
from .hub import HUB_OPTIONS, SPOKE_OPTIONS, connect_to_hub, on_spoke
from .link import AnsibleLink
from .surveys import given_kernels, labels_as_text

BUILD_OPTIONS: dict[str, dict[str, Any]] = {
    "builder": {"type": "str", "default": BuildSettings.builder},
    "builder_image": {"type": "str"},
    "build_keep": {"type": "int", "default": BuildSettings.build_keep},
    "build_timeout": {"type": "int", "default": BuildSettings.build_timeout},
    "signing_key": {"type": "str", "no_log": True},
    "signing_cert": {"type": "str"},
    "signing_passphrase": {"type": "str", "no_log": True},
    "managed": {"type": "bool", "default": BuildSettings.managed},
    **HUB_OPTIONS,
}
TARGET_OPTIONS: dict[str, dict[str, Any]] = {
    "kernels": {"type": "raw"},
    "unmapped": {"type": "str", "choices": ["fail", "skip"], "default": "fail"},
    "node_name": {"type": "str"},
    "node_labels": {"type": "dict"},
    **SPOKE_OPTIONS,
}


def workshop_for(
    action: Action,
    arguments: dict[str, Any],
    spec: _spec.Spec,
    images: Images | None = None,
    connect: Callable[[], _cluster.Client | None] | None = None,
) -> ImageBuilder:
    """`arguments` has BUILD_OPTIONS, IMAGE_OPTIONS and CLUSTER_OPTIONS. Check mode and a query make nothing."""
    key, cert, passphrase = (arguments[f"signing_{name}"] for name in ("key", "cert", "passphrase"))
    run_folder = action.play_path("workshop")
    settings = BuildSettings(
        run_folder=run_folder,
        call=action.call,
        dry=bool(action._task.check_mode) or arguments.get("state") == "query",
        managed=arguments["managed"],
        builder=arguments["builder"].strip(),
        builder_image=(arguments["builder_image"] or "").strip(),
        build_keep=arguments["build_keep"],
        build_timeout=arguments["build_timeout"],
        keys=Keys(key, cert, passphrase, action.search, action.read, run_folder=run_folder / "tokens"),
        shell_on=partial(shell_on, action),
        say=Display().display,
    )
    connect, hub = connect or partial(action.connect, arguments), partial(connect_to_hub, action, arguments)
    return ImageBuilder(spec, images or action.images(arguments), connect, settings, hub)


def targets_for(action: Action, arguments: dict[str, Any], spec: _spec.Spec) -> list[BuildTarget]:
    """From `kernels`; or else from the task's own host, with one module execution that changes nothing.

    `arguments` has TARGET_OPTIONS and CLUSTER_OPTIONS. Raises UnreachableError, or another KmodError.
    """
    if kernels := given_kernels(arguments["kernels"]):
        return listed_targets(on_spoke(spec, arguments, anywhere=True), kernels)
    host = str(action._task.delegate_to or action.variables["inventory_hostname"])
    if not action.variables["groups"].get("all"):
        raise KmodError("there are no kernels to work for: give an inventory, or kernel_modules_kernels")
    if (spec := on_spoke(spec, arguments)).spoke and not spec.drivers:
        return []
    with contextlib.closing(AnsibleLink(action)) as link:
        seen = inspect(link)
    node_lookup = NodeLookup(
        partial(action.connect, arguments), (arguments["node_name"] or host, seen.facts["hostname"])
    )
    return node_targets(spec, seen.observed, seen.facts, node_lookup, labels_as_text(arguments["node_labels"] or {}))

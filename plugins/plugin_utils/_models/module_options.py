"""The options of each module whose code is an action plugin, for both its argument spec and its manual."""

from __future__ import annotations

from . import declarations as shared
from .declarations import BUILDING, BUNDLE, CLUSTER, FROM_VARIABLES, IMAGES, INPUT, LABELS, SELECTION
from .option import ArgumentSpec, Declaration, argument_spec

_CHANGING = INPUT | BUNDLE | FROM_VARIABLES | SELECTION | shared.DRIVERS | IMAGES | BUILDING | CLUSTER | LABELS
_FOR_KERNELS = INPUT | FROM_VARIABLES | shared.KERNELS | SELECTION | IMAGES | BUILDING | CLUSTER
_REGISTERED = Declaration(
    "dict", "The names of the variables in which the role or playbook registers its tasks' results."
)
_REPORT = Declaration("path", "The report's file.")
_STATES = ("present", "absent")

MODULES: dict[str, dict[str, Declaration]] = {
    "kmod": _CHANGING | shared.AGENT,
    "kmod_image": _FOR_KERNELS,
    "kmod_preflight": _FOR_KERNELS | shared.PREFLIGHT,
    "device_plugin": INPUT | BUNDLE | CLUSTER | LABELS | shared.DEVICE_PLUGIN,
    "kmod_validate": INPUT | BUNDLE | FROM_VARIABLES | CLUSTER,
    "node_sync": FROM_VARIABLES | CLUSTER | LABELS,
    "kmod_preflight_report": {"path": _REPORT, "registered": _REGISTERED},
    "kmod_report": {
        "path": _REPORT,
        "job": Declaration("str", "The job's name, for the report.", "apply"),
        "registered": _REGISTERED,
        "check_path_only": Declaration("bool", "Only refuse a path that could not be written.", False),
    },
    "kmod_verdict": {
        "errors": Declaration("list", "What went wrong. Empty strings do not count.", []),
        "unreachable": Declaration("bool", "Whether the host counts as unreachable rather than failed.", False),
        "job": Declaration(
            "str", "A job of the kernel_modules role, whose registered results then stand for the other options."
        ),
        "registered": _REGISTERED,
    },
    "kmod_bundle": {
        **_FOR_KERNELS,
        "phase": Declaration(
            "str", "V(gather) on every host, and then V(write) once.", choices=("gather", "write"), required=True
        ),
        "dest": Declaration("path", "The archive on the controller that this host's drivers go to. For V(gather)."),
    },
    "kmod_accelerators": {
        "phase": Declaration(
            "str",
            "V(survey) and V(prepare) run on each host, and the others once for a batch.",
            choices=("start", "survey", "make_way", "prepare", "deploy", "report"),
            required=True,
        ),
        "path": Declaration("path", "For V(start) and V(report), a C(.json) or C(.html) file on the controller."),
        "registered": _REGISTERED,
    },
    "namespace_guard": {
        **CLUSTER,
        "namespace": Declaration("str", "The namespace's name.", required=True),
        "state": Declaration(
            "str",
            "V(absent) takes the label off, or warns if the namespace still holds a Module. The policy stays.",
            "present",
            _STATES,
        ),
    },
    "firmware": {
        "name": Declaration(
            "str", "Names this set of files. A later task with the same name replaces the whole set.", required=True
        ),
        "src": Declaration(
            "path",
            "A folder or tarball on the controller, laid out like C(/lib/firmware). Needed unless O(state=absent).",
        ),
        "firmware_path": shared.DRIVERS["firmware_path"],
        "set_firmware_class_path": shared.DRIVERS["set_firmware_class_path"],
        "state": Declaration("str", "Whether the files are there.", "present", _STATES),
    },
}


def arguments_of(module: str) -> ArgumentSpec:
    return argument_spec(MODULES[module])

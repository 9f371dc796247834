"""The API groups of Intel's resources, which lie among the manifests but are the accelerators role's."""

from ..schema.problems import Field

PLUGIN_GROUP = "deviceplugin.intel.com"
FPGA_GROUP = "fpga.intel.com"


def group_of(found: Field) -> str:
    return str(found.child("apiVersion").value).partition("/")[0]


def is_intels(found: Field) -> bool:
    return group_of(found) in (PLUGIN_GROUP, FPGA_GROUP)

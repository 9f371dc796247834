"""A node that has a parameter in decimal, and input that spells the same number otherwise."""

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.plain import Written

from tests.support.rig import Rig


def declare(rig, kind):
    """Padded, so that nothing else in the file moves."""
    for file in rig.tree("v1").rglob("lab_nic.ko"):
        file.write_bytes(file.read_bytes().replace(b"=val:charp", b"=val:" + kind.encode().ljust(5, b"\0")))


@pytest.mark.parametrize(
    ("kind", "given", "reloaded", "warned"),
    [
        ("int", Written("0x0a", 10), False, False),
        ("int", Written("0012", 10), False, False),
        ("int", "0x0a", False, False),
        ("int", Written("0x0b", 11), True, False),
        ("charp", Written("0012", 10), True, False),
        ("charp", Written("0x0a", 10), False, True),
        ("charp", "0x0a", True, False),
        ("", Written("0012", 10), False, True),
        ("", "0012", True, False),
    ],
)
def test_only_a_value_that_was_wrong_is_reloaded(tmp_path, kind, given, reloaded, warned):
    rig = Rig(tmp_path)
    declare(rig, kind)
    rig.succeed(rig.nic("v1", parameters={"val": 10}))
    outcome = rig.succeed(rig.nic("v1", parameters={"val": given}))
    assert (outcome.changed, outcome.drivers[0].reloaded) == (reloaded, reloaded)
    assert any("the node has val in decimal" in line for line in outcome.warnings) == warned

"""The fake machine refuses what a kernel refuses, so that it cannot hide a missing check."""

import pytest

from tests.support.kofiles import make_ko


@pytest.mark.parametrize(
    "traits",
    [
        {"kernel": "6.1.0-2-amd64"},
        {"vermagic": "6.1.0-1-amd64 SMP preempt_rt mod_unload modversions "},
        {"versions": {"module_layout": 2}},
        {"depends": ["uio"], "versions": {"uio_register": 8}},
    ],
)
def test_a_wrong_vermagic_or_symbol_version_does_not_load(machine, traits):
    machine.run(["modprobe", "uio"])
    result = machine.run(["insmod", machine.write("/kernel/x.ko", make_ko("x", **traits))])
    assert "Invalid module format" in result.output and "x" not in machine.modules


def test_modprobe_obeys_an_install_line_unless_told_not_to(machine):
    machine.write("/etc/modprobe.d/a.conf", "install uio /bin/false\n")
    assert machine.run(["modprobe", "uio"]).code == 1 and not machine.modules
    assert machine.run(["modprobe", "--ignore-install", "uio"]).code == 0 and "uio" in machine.modules

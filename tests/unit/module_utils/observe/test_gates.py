from ansible_collections.baremetal.kmod.plugins.module_utils._commands.boot import Boot
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result

from tests.support.machine import NEXT_KERNEL

FOLDER = "/run/baremetal-kmod-ready"
GATE = f"{FOLDER}/default.lab_nic"


def test_a_ready_driver_has_a_gate_and_the_last_takes_the_folder_along(rig, machine):
    rig.succeed(rig.nic("v1"))
    assert machine.at(GATE).read_bytes() == b""
    rig.succeed(rig.nic("v1"), state="absent")
    assert not machine.at(FOLDER).exists()


def test_a_driver_that_failed_to_load_has_no_gate(rig, machine):
    assert rig.apply(rig.nic("fails")).failed
    assert not machine.at(GATE).exists()


def test_a_wrong_gate_is_work_to_do(rig, machine):
    rig.succeed(rig.nic("v1"))
    machine.at(GATE).rename(machine.at(f"{FOLDER}/default.other"))
    assert rig.succeed(rig.nic("v1"), check_mode=True).changed
    assert not machine.at(GATE).exists()
    assert rig.succeed(rig.nic("v1")).steps == (f"create {GATE}", f"delete {FOLDER}/default.other")
    assert not rig.succeed(rig.nic("v1")).changed


def test_the_gate_closes_when_a_vanished_driver_cannot_be_brought_back(rig, machine):
    rig.succeed(rig.nic("v1"))
    machine.run(["rmmod", "lab_nic"])
    assert rig.apply(rig.nic("fails")).failed
    assert not machine.at(GATE).exists()


def test_a_boot_opens_the_gate_only_after_the_health_check(rig, machine):
    machine.programs["probe"] = lambda: Result(0, "")
    rig.succeed(rig.nic("v1", health_check={"command": ["probe"]}))
    machine.power_on()
    Boot(machine.node()).load()
    assert "lab_nic" in machine.modules
    assert not machine.at(GATE).exists()
    Boot(machine.node()).check()
    assert machine.at(GATE).exists()


def test_a_boot_without_the_driver_leaves_the_gate_shut(rig, machine):
    rig.succeed(rig.nic("v1"))
    machine.install_kernel(NEXT_KERNEL)
    machine.boot(NEXT_KERNEL, coldplug=["lab_nic"])
    assert not machine.at(GATE).exists()

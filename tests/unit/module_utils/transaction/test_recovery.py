"""Damaged records and journals, and file systems that a boot has not mounted yet."""

import shutil
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._commands.boot import Boot
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout

from tests.support.faults import Fault
from tests.support.machine import Panic
from tests.unit.module_utils.commands.test_boot import nic_build
from tests.unit.module_utils.plan.test_initramfs import IMAGE, booted_copy, tool  # noqa: F401

FIRMWARE = "/lib/firmware/lab/nic.bin"
BOOT_MOUNT = "2 1 8:2 / /boot rw - ext4 /dev/sda2 rw\n"


def die(*_):
    raise Panic


@pytest.mark.parametrize("copy", layout.STATE_COPIES)
def test_a_copy_of_the_record_whose_format_number_is_damaged_yields_to_the_good_one(rig, machine, copy):
    rig.succeed(rig.nic("v1"))
    before = machine.files()
    machine.write(copy, machine.at(copy).read_text().replace('"format":1', '"format":3'))
    machine.boot()
    assert (nic_build(machine), machine.files()) == ("v1", before)


def test_two_copies_of_a_newer_format_are_refused(rig, machine):
    rig.succeed(rig.nic("v1"))
    for copy in layout.STATE_COPIES:
        machine.write(copy, machine.at(copy).read_text().replace('"format":1', '"format":3'))
    assert "has format 3" in rig.apply(rig.nic("v2")).message


@pytest.mark.parametrize("damaged", ["journal.json", "*journal*"])
def test_overwritten_firmware_outlives_a_damaged_journal(rig, machine, damaged):
    machine.write(FIRMWARE, "stock")
    machine.programs["die"] = die
    with pytest.raises(Panic):
        rig.apply(rig.nic("v1", health_check=["die"]))
    for journal in machine.at(layout.STORE).glob(damaged):
        journal.write_bytes(journal.read_bytes()[:100])
    machine.power_on()
    rig.succeed(rig.nic("v2"))
    rig.succeed(rig.nic("v2"), state="absent")
    assert machine.at(FIRMWARE).read_text() == "stock"


def test_the_journals_copy_also_knows_a_firmware_folder_of_the_users_choice(rig, machine):
    stock = machine.write("/opt/firmware/lab/nic.bin", "stock")
    machine.programs["die"] = die
    with pytest.raises(Panic):
        rig.apply(rig.nic("v1", health_check=["die"]), firmware_path="/opt/firmware", set_firmware_class_path=True)
    machine.write(layout.JOURNAL, "")
    machine.boot()
    assert [path.name for path in stock.parent.iterdir()] == ["nic.bin"] and stock.read_text() == "stock"


def cut_the_power_once(rig, condition):
    """Kills an install at the first moment when the condition holds."""
    fault = Fault("kill", 10**9)
    strikes = fault._strikes

    def watching():
        if fault.at == 10**9 and condition():
            fault.at = fault.count
        return strikes()

    fault._strikes = watching
    with fault.armed(rig):
        rig.apply(rig.nic("v1", initramfs=True))
    assert fault.fired


def boot_without_boot(machine):
    """The first boot unit, while /boot is an empty folder. Gives the function that mounts it."""
    disk = Path(shutil.move(machine.at("/boot"), machine.root.parent / "unmounted"))
    machine.at("/boot").mkdir()
    machine.power_on()
    Boot(machine.node()).load()

    def mount():
        disk.replace(machine.at("/boot"))
        machine.write("/proc/self/mountinfo", BOOT_MOUNT)

    return mount


@pytest.mark.parametrize("earlier", [None, "v2"])
def test_the_initramfs_is_put_back_once_a_separate_boot_is_mounted(rig, machine, tool, booted_copy, earlier):  # noqa: F811
    machine.write("/proc/self/mountinfo", BOOT_MOUNT)
    if earlier:
        rig.succeed(rig.nic(earlier))
    before = machine.files()
    cut_the_power_once(rig, lambda: "lab_nic.ko" in booted_copy.read_text())
    boot_without_boot(machine)()
    assert nic_build(machine) == earlier
    Boot(machine.node()).check()
    assert machine.files() == before


def test_a_change_is_refused_while_an_undo_waits_for_a_mount(rig, machine, tool):  # noqa: F811
    machine.write("/proc/self/mountinfo", BOOT_MOUNT)
    cut_the_power_once(rig, lambda: "lab_nic.ko" in machine.at(IMAGE).read_text())
    mount = boot_without_boot(machine)
    check = Boot(machine.node())
    check.check()
    assert "has files in /boot, which is not mounted" in check.errors[0]
    assert "has files in /boot, which is not mounted" in rig.apply(rig.nic("v2")).message
    mount()
    rig.succeed(rig.nic("v2"))
    assert machine.at(IMAGE).read_text() == "stock"


def test_a_boot_waits_for_the_in_tree_module_that_udev_is_still_loading(rig, machine, monkeypatch):
    rig.succeed(rig.nic("v1"))
    machine.power_on()
    machine.run(["modprobe", "lab_nic"])
    machine.set_phase("lab_nic", "Loading")
    monkeypatch.setattr("time.sleep", lambda _: machine.set_phase("lab_nic", "Live"))
    Boot(machine.node()).load()
    assert nic_build(machine) == "v1"


def test_the_wait_for_a_load_has_a_bound(rig, machine):
    rig.succeed(rig.nic("v1"))
    machine.power_on()
    machine.run(["modprobe", "lab_nic"])
    machine.set_phase("lab_nic", "Loading")
    boot = Boot(machine.node())
    boot.load()
    assert "stuck loading" in boot.lines[0]


def test_with_a_separate_var_early_services_wait_for_the_drivers_unless_var_waits_for_them(rig, machine):
    early = "[Unit]\nDefaultDependencies=no\n"
    units = {
        "zfs-import-cache": f"{early}ConditionPathIsDirectory=/sys/module/zfs\n",
        "zfs-load-module": f"{early}[Service]\nExecStart=/sbin/modprobe zfs\n",
        "multipathd": f"{early}After=systemd-udev-settle.service\n",
        "keyboard-setup": early,
    }
    for name, text in units.items():
        machine.write(f"/lib/systemd/system/{name}.service", text)
    machine.write("/proc/self/mountinfo", "2 1 8:2 / /var rw - ext4 /dev/sda2 rw\n")
    machine.add_program("systemctl", lambda *_: Result(0, "var.mount\n  local-fs-pre.target\n    multipathd.service\n"))
    rig.succeed(rig.nic("v1"))
    lines = machine.at("/etc/systemd/system/baremetal-kmod.service").read_text().splitlines()
    assert [line for line in lines if line.startswith("Before=") and ".service" in line] == [
        "Before=zfs-import-cache.service",
        "Before=zfs-load-module.service",
    ]

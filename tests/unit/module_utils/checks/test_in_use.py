import os
import threading
import time

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._commands import detached
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.link import UnreachableError

PCI = "/sys/devices/pci0000:00/0000:00:03.0"
HEADER = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n"


def link(machine, path, target):
    machine.at(target).mkdir(parents=True, exist_ok=True)
    machine.at(path).parent.mkdir(parents=True, exist_ok=True)
    machine.at(path).symlink_to(machine.at(target))


@pytest.fixture
def machine(rig):
    """lab_nic drives a PCI device with the interface eth0, under bond0, vlan5 and br0, and the disk sda."""
    rig.succeed(rig.nic("v1"))
    machine = rig.machine
    link(machine, f"{PCI}/driver", "/sys/bus/pci/drivers/lab")
    machine.at("/sys/bus/pci/drivers/lab/module").symlink_to("../../../../module/lab_nic")
    link(machine, "/sys/class/net/eth0", f"{PCI}/net/eth0")
    machine.write(f"{PCI}/net/eth0/flags", "0x1003\n")
    for upper, lower in (("bond0", "eth0"), ("vlan5", "bond0"), ("br0", "vlan5")):
        link(machine, f"/sys/class/net/{upper}/lower_{lower}", f"/sys/class/net/{lower}")
    machine.write(f"{PCI}/block/sda/sda1/partition", "1\n")
    link(machine, "/sys/devices/virtual/block/dm-0/slaves/sda1", f"{PCI}/block/sda/sda1")
    link(machine, "/sys/dev/block/253:0", "/sys/devices/virtual/block/dm-0")
    return machine


def route_by_default(machine, interface="br0"):
    machine.write("/proc/net/route", HEADER + f"{interface} 00000000 0102000A 0003 0 0 0 00000000\n")


def refusal(rig):
    outcome = rig.apply(rig.nic("v2"))
    assert (rig.kernel_commands(), outcome.changed) == ([], False)
    return outcome.message


@pytest.mark.parametrize("interface", ["eth0", "bond0", "vlan5", "br0"])
def test_the_default_route_is_followed_down_to_its_driver(rig, machine, interface):
    route_by_default(machine, interface)
    assert f"it carries the default route, through {interface}. Nothing was changed." in refusal(rig)
    assert "default route" in rig.apply(rig.nic("v1"), state="absent", check_mode=True).message


def test_an_ipv6_default_route_counts(rig, machine):
    machine.write("/proc/net/ipv6_route", f"{'0' * 32} 00 {'0' * 32} 00 {'0' * 32} 00000400 1 0 00000003 eth0\n")
    assert "the default route" in refusal(rig)


def test_the_ssh_connection_is_found_through_sudo_and_on_a_route_of_its_own(rig, machine):
    machine.write(f"/proc/{os.getpid()}/status", "PPid:\t7\n")
    machine.write("/proc/7/environ", "A=1\0SSH_CONNECTION=192.0.2.9 5000 192.0.2.1 22\0")
    routes = "wlan0 00000000 0102000A 0003 0 0 0 00000000\nvlan5 000200C0 00000000 0001 0 0 0 00FFFFFF\n"
    machine.write("/proc/net/route", HEADER + routes)
    assert "it carries the SSH connection, through vlan5" in refusal(rig)


def test_another_interface_that_is_up_is_named_in_a_warning(rig, machine):
    assert rig.succeed(rig.nic("v2")).warnings == (
        "lab_nic: unloading lab_nic takes down interfaces that are up: eth0",
    )


def test_a_dependency_that_we_brought_stays_if_an_interface_has_come_to_stand_on_it(rig, machine):
    machine.write("/sys/class/net/vlan5/uevent", "DEVTYPE=uio\n")
    machine.write("/sys/class/net/vlan5/flags", "0x1003\n")
    rig.succeed(rig.nic("v1"), state="absent")
    assert list(machine.modules) == ["uio"]


def test_the_root_disk_is_followed_through_lvm_and_no_detaching_helps(rig, machine):
    machine.write("/proc/self/mountinfo", "1 0 253:0 / / rw - ext4 /dev/mapper/root rw\n")
    assert "it carries the root disk (/)" in refusal(rig)
    assert "root disk" in rig.apply(rig.nic("v2", activate="detached", pre_unload=["true"])).message
    assert rig.succeed(rig.nic("v2", activate="reboot")).drivers[0].state == "reboot-pending"


@pytest.mark.parametrize(
    "mount", ["253:0 / /srv/my\\040data rw - xfs /dev/dm-0", "0:50 / /srv/my\\040data rw - lab_nic x"]
)
def test_a_mount_is_named_whether_the_module_drives_its_disk_or_is_its_file_system(rig, machine, mount):
    machine.write("/proc/self/mountinfo", f"1 0 {mount} rw\n")
    assert "held by the mount /srv/my data and by the interface eth0, which is up" in refusal(rig)


def test_a_process_is_named_with_its_device(rig, machine):
    null = os.stat(os.devnull).st_rdev
    link(machine, f"/sys/dev/char/{os.major(null)}:{os.minor(null)}", f"{PCI}/uio/uio0")
    machine.write("/proc/4312/comm", "spdk_tgt\n")
    machine.at("/proc/4312/fd").mkdir()
    machine.at("/proc/4312/fd/5").symlink_to(os.devnull)
    machine.use("lab_nic")
    assert "held by pid 4312 (spdk_tgt, /dev/null)" in refusal(rig)


@pytest.fixture
def swaps_apart(machine, monkeypatch):
    """systemd-run starts a thread."""
    route_by_default(machine)
    threads = []

    def systemd_run(*_):
        threads.append(threading.Thread(target=detached.run, args=[machine.node()]))
        threads[-1].start()
        return Result(0, "")

    monkeypatch.setattr(detached, "HEAD_START", 0)
    machine.add_program("systemd-run", systemd_run)
    yield threads
    for thread in threads:
        thread.join(30)


def test_a_detached_swap_stands_once_the_controller_is_back(rig, machine, swaps_apart):
    outcome = rig.succeed(rig.nic("v2", activate="detached"))
    assert (outcome.changed, outcome.drivers[0].running.version, len(swaps_apart)) == (True, "v2", 1)
    assert not machine.at(layout.DETACHED).exists()
    assert not rig.succeed(rig.nic("v2", activate="detached")).changed


def test_a_detached_swap_undoes_itself_when_the_controller_stays_away(rig, machine, swaps_apart):
    before, call = (machine.running(), machine.files()), rig.link.call

    def cut_off(request, *rest, **options):
        if request.operation == "follow" and swaps_apart[0].is_alive():
            time.sleep(0.2)
            raise UnreachableError("no route to host")
        return call(request, *rest, **options)

    rig.link.call = cut_off
    outcome = rig.apply(rig.nic("v2", activate="detached"), reconnect_timeout=1)
    assert "did not reconnect within 1 s" in outcome.message and outcome.drivers[0].state == "rolled-back"
    assert (machine.running(), machine.files()) == before


def test_staging_the_nodes_own_nic_with_no_health_check_warns(rig, machine):
    route_by_default(machine)
    assert "has no `health_check`" in rig.succeed(rig.nic("v2", activate="reboot")).warnings[0]
    assert rig.succeed(rig.nic("v2", activate="reboot", health_check=["true"])).warnings == ()

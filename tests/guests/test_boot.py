"""Booting the other kernel with the registry down is in Molecule's `lifecycle` scenario."""

import pytest

from tests.guests.direct import device, nic
from tests.lab import drivers

IMAGE = "sha256sum /boot/initrd.img-* /lib/modules/*/modules.*"


@pytest.mark.slow
def test_one_reboot_activates_a_staged_change_and_falls_back_from_a_bad_one(guest, controller, play):
    text = "msg=\"a 'b' $HOME \\n\""
    controller.succeed(nic("v1", parameters=[text, "secret=7"]))
    before, boot_id = device(guest), guest.boot_id()
    nic_driver = {"name": "virtio_net", "path": str(drivers.tree("virtio_net", "6.1"))}
    result = play("apply", nic("fails"), nic_driver, activate="reboot", reboot=True)
    assert "a reboot has been tried and did not help" in result.errors and "did not answer" in result.errors
    assert guest.boot_id() != boot_id
    assert (device(guest), guest.build_id("virtio_net")) == (
        before,
        drivers.build_id("virtio_net", "6.1", "virtio_net"),
    )
    started = "systemctl show --value -p {} {}"
    ours = guest.run(started.format("ExecMainExitTimestampMonotonic", "baremetal-kmod")).stdout
    udev = guest.run(started.format("ExecMainStartTimestampMonotonic", "systemd-udev-trigger")).stdout
    assert 0 < int(ours) < int(udev)
    attempt = "/var/lib/baremetal-kmod/boot-attempt.json"
    assert guest.run(f"touch {attempt}; systemctl stop baremetal-kmod; test -e {attempt}", check=False).returncode == 1


def test_a_build_that_crashed_the_last_boot_is_not_tried_again(guest, controller):
    controller.succeed(nic("v1"))
    controller.succeed(nic("panics", activate="reboot"))
    guest.reboot()
    assert guest.console().count("Kernel panic") == 1
    assert device(guest).startswith("build=v1 core=v1 firmware=fw-v1")
    assert "it is not tried again" in controller.apply(nic("panics")).message


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["initramfs-tools", "dracut"])
def test_an_initramfs_driver_is_ours_from_the_start(guest, controller, tool):
    if tool == "dracut":
        guest.run("mv /usr/sbin/update-initramfs /root/")
    before = guest.run(IMAGE).stdout
    disk = {"name": "virtio_blk", "path": str(drivers.tree("virtio_blk", "6.1")), "initramfs": True}
    disk.update(parameters=["queue_depth=32"], activate="reboot")
    assert controller.succeed(disk).drivers[0].state == "reboot-pending"
    guest.reboot(own_initrd=True)
    assert guest.build_id("virtio_blk") == drivers.build_id("virtio_blk", "6.1", "virtio_blk")
    assert guest.run("cat /sys/module/virtio_blk/parameters/queue_depth").stdout == "32\n"
    outcome = controller.succeed(disk)
    assert (outcome.changed, outcome.drivers[0].state) == (False, "loaded")
    assert controller.succeed(disk, state="absent").drivers[0].state == "reboot-pending"
    assert guest.run(IMAGE).stdout == before

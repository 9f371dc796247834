import pytest

from tests.guests.direct import GuestLink, device, nic
from tests.lab import drivers
from tests.lab.guest import Guest
from tests.lab.host import call
from tests.support.rig import Controller

# Like zfs-import-cache, it starts early and is skipped without its module.
IMPORTER = """[Unit]
DefaultDependencies=no
After=systemd-udev-trigger.service
ConditionPathIsDirectory=/sys/module/lab_nic
[Service]
Type=oneshot
ExecStart=/bin/cp /dev/lab_nic /run/imported
[Install]
WantedBy=sysinit.target
"""


class GuestWithVar(Guest):
    def _command(self, vmlinuz, initrd, cmdline):
        disk = ["-drive", f"file={self.folder / 'var.raw'},format=raw,if=none,id=var"]
        return [*super()._command(vmlinuz, initrd, cmdline), *disk, "-device", "virtio-blk-pci,drive=var"]


@pytest.fixture
def guest(tmp_path):
    with GuestWithVar(tmp_path / "guest") as guest:
        call("/usr/sbin/mke2fs", "-q", "-t", "ext4", guest.folder / "var.raw", "128M")
        guest.start("6.1")
        guest.run(
            "mount /dev/vdb /mnt; cp -a /var/. /mnt; umount /mnt; echo '/dev/vdb /var ext4 defaults' >> /etc/fstab"
        )
        guest.run("systemctl daemon-reload; mount /var")
        yield guest
        print(guest.run("journalctl -b -u 'baremetal-kmod*'", check=False).stdout)


@pytest.mark.slow
def test_the_boot_waits_for_udevs_load_and_early_services_wait_for_the_boot(guest, tmp_path):
    controller = Controller(tmp_path, GuestLink(guest, tmp_path))
    guest.put(drivers.tree("slow", "6.1") / "opt/lib/modules" / guest.kernel, f"/lib/modules/{guest.kernel}/kernel/lab")
    guest.run(f"echo '{IMPORTER}' > /etc/systemd/system/importer.service; systemctl enable importer; depmod")
    guest.run("""echo 'KERNEL=="null", RUN{builtin}+="kmod load lab_nic"' > /etc/udev/rules.d/90-lab.rules""")
    controller.succeed(nic("v1"))

    guest.reboot()
    assert "lab_nic: build slow is up" in guest.run("dmesg").stdout
    assert device(guest).startswith("build=v1 core=v1")
    assert guest.run("cat /run/imported").stdout.startswith("build=v1")
    assert "ordering cycle" not in guest.run("journalctl -b").stdout
    assert not controller.succeed(nic("v1")).changed

    guest.reboot("6.12")
    assert guest.run("systemctl is-failed baremetal-kmod-check").stdout == "failed\n"
    assert "lab_nic: the node runs without this driver" in guest.run("journalctl -b -p err").stdout

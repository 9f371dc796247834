import gzip
import lzma
import shutil

import pytest
import zstandard

from tests.guests.direct import device, modules, nic
from tests.lab import drivers

CLASS_PATH = "/sys/module/firmware_class/parameters/path"


@pytest.mark.parametrize("guest", ["6.12"], indirect=True)
@pytest.mark.quick
def test_parameters_reload_drift_is_repaired_and_removal_leaves_no_trace(guest, controller, tmp_path):
    tree = shutil.copytree(drivers.tree("v1", "6.12"), tmp_path / "packed")
    packers = {
        "lab_nic": ("zst", zstandard.compress),
        "lab_core": ("xz", lzma.compress),
        "lab_aux": ("gz", gzip.compress),
    }
    for file in list(tree.rglob("*.ko")):
        ending, pack = packers[file.stem]
        file.with_suffix(f".ko.{ending}").write_bytes(pack(file.read_bytes()))
        file.unlink()
    guest.run("mkdir -p /lib/firmware/lab; echo stock > /lib/firmware/lab/nic.bin; rm -rf /etc/modprobe.d")
    before = guest.files(), modules(guest)
    entry = nic(
        "v1", path=str(tree), parameters=['msg="hi there" val=0x3', "secret=7", "flag", "typo=1", "--first-time"]
    )
    aux = {"name": "lab-aux", "path": str(tree)}

    assert controller.succeed(entry, aux, check_mode=True).changed
    assert (guest.files(), modules(guest)) == before
    assert "no parameter 'typo'" in " ".join(controller.succeed(entry, aux).warnings)
    right = "build=v1 core=v1 firmware=fw-v1 val=3 msg=hi there secret=7"
    assert device(guest) == right
    assert not controller.succeed(entry, aux).changed

    guest.run("rmmod lab_nic; modprobe lab_nic")
    assert device(guest) == right
    guest.run("echo 9 > /sys/module/lab_nic/parameters/val")
    assert controller.succeed(entry, aux).changed
    assert device(guest) == right
    controller.succeed({**entry, "parameters": ["secret=8"]}, aux)
    assert device(guest).endswith("val=0 msg= secret=8")

    controller.succeed(entry, state="absent")
    assert modules(guest) - before[1] == {"lab_aux", "lab_core"}
    controller.succeed(aux, state="absent")
    assert (guest.files(), modules(guest)) == before
    assert guest.run("cat /lib/firmware/lab/nic.bin; ls -d /run/baremetal* /run/modprobe.d", False).stdout == "stock\n"


def test_in_tree_modules_are_replaced_or_given_parameters_and_come_back_as_they_were(guest, controller):
    guest.run("modprobe dummy numdummies=0; modprobe snd-aloop; modprobe brd rd_nr=1 rd_size=64; modprobe veth")
    before = guest.build_id("dummy"), modules(guest)
    entries = [
        {"name": "dummy", "path": str(drivers.tree("dummy", "6.1")), "replaces": ["snd-aloop", "not_here", "dummy"]},
        {"name": "brd", "parameters": {"rd_nr": 3}},
    ]
    controller.succeed(*entries)
    assert guest.build_id("dummy") == drivers.build_id("dummy", "6.1", "dummy")
    assert "snd_aloop" not in modules(guest) and guest.run("ls -d /sys/block/ram* | wc -l").stdout == "3\n"
    guest.run("rmmod dummy; modprobe rtnl-link-dummy; modprobe -b snd-aloop")
    assert guest.build_id("dummy") == drivers.build_id("dummy", "6.1", "dummy") and "snd_aloop" not in modules(guest)
    assert "is built into the kernel" in controller.apply({**entries[0], "replaces": ["unix"]}).message
    controller.succeed(*entries, state="absent")
    assert (guest.build_id("dummy"), modules(guest)) == before
    assert guest.run("cd /sys/module/brd/parameters; cat rd_nr rd_size").stdout == "1\n64\n"


def test_a_build_that_the_kernel_would_refuse_is_refused_before_any_unload_unless_forced(guest, controller, tmp_path):
    controller.succeed(nic("v1"))
    instance = guest.run("stat -c %i /sys/module/lab_nic").stdout
    other = shutil.copytree(drivers.tree("v2", "6.12"), tmp_path / "other")
    next(other.glob("opt/lib/modules/*")).rename(other / "opt/lib/modules" / guest.kernel)
    assert "vermagic '6.12" in controller.apply(nic("v2", path=str(other))).message

    skewed = shutil.copytree(drivers.tree("v2", "6.1"), tmp_path / "skewed")
    file = next(skewed.rglob("lab_nic.ko"))
    content = bytearray(file.read_bytes())
    content[content.index(b"module_layout".ljust(56, b"\0")) - 8] ^= 1
    file.write_bytes(content)
    assert "about the version of module_layout" in controller.apply(nic("v2", path=str(skewed))).message
    assert guest.run("stat -c %i /sys/module/lab_nic").stdout == instance

    forced = {"load": ["-v", "--force-modversion", "-d", "/tmp/opt", "lab_nic", "val=5"], "unload": ["-r", "lab_nic"]}
    controller.succeed(nic("v2", path=str(skewed), raw_args=forced))
    assert device(guest).startswith("build=v2 core=v2 firmware=fw-v2 val=5")
    instance = guest.run("stat -c %i /sys/module/lab_nic").stdout

    guest.run("echo 1 > /sys/module/module/parameters/sig_enforce")
    assert "is not signed" in controller.apply(nic("v1")).message
    assert guest.run("stat -c %i /sys/module/lab_nic").stdout == instance


def test_it_works_with_a_read_only_usr(guest, controller):
    guest.run("mount --bind /usr /usr; mount -o remount,bind,ro /usr")
    before = guest.files()
    controller.succeed(nic("v1"))
    assert "firmware=fw-v1" in device(guest)
    controller.succeed(nic("v1"), state="absent")
    assert (guest.files(), guest.run(f"cat {CLASS_PATH}").stdout) == (before, "\n")

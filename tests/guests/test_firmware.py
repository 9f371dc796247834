import lzma
import shutil

from tests.guests.direct import device, nic
from tests.guests.test_loading import CLASS_PATH
from tests.lab import drivers

STALE = ("/var/lib/firmware", "/lib/firmware/updates", "/lib/firmware")


def test_the_kernel_reads_our_firmware_whatever_it_would_prefer_and_whatever_ran_before(guest, controller, tmp_path):
    tree = shutil.copytree(drivers.tree("v1", "6.1"), tmp_path / "packed")
    plain = tree / "firmware/lab/nic.bin"
    plain.with_suffix(".bin.xz").write_bytes(lzma.compress(plain.read_bytes(), check=lzma.CHECK_CRC32))
    plain.unlink()
    guest.run("; ".join(f"mkdir -p {folder}/lab; echo stale > {folder}/lab/nic.bin" for folder in STALE))
    guest.put(tree / "opt/lib/modules" / guest.kernel, "/tmp/theirs")
    guest.run(f"printf {STALE[0]} > {CLASS_PATH}; modprobe uio; cd /tmp/theirs; insmod lab_core.ko; insmod lab_nic.ko")
    before = guest.files()
    assert "firmware=stale" in device(guest)

    controller.succeed(nic("v1", path=str(tree)))
    assert "firmware=fw-v1" in device(guest)
    assert not controller.succeed(nic("v1", path=str(tree))).changed
    controller.succeed(nic("v1"), state="absent")
    assert guest.files() == before

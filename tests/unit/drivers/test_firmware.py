import os
import shutil

import pytest

CLASS_PATH = "/sys/module/firmware_class/parameters/path"


def test_what_firmware_overwrote_comes_back_with_its_mode_and_time(rig, machine):
    stock = machine.write("/lib/firmware/lab/nic.bin", "stock")
    stock.chmod(0o640)
    os.utime(stock, (1, 1))
    before = machine.files()
    rig.succeed(rig.nic("v1"))
    rig.succeed(rig.nic("v2"))
    assert stock.read_text() == "v2"
    shutil.rmtree(rig.folder / "trees")
    rig.succeed({"name": "lab_nic"}, state="absent")
    assert (machine.files(), stock.stat().st_mtime) == (before, 1)


def test_a_link_is_replaced_and_never_written_through(rig, machine):
    target = machine.write("/lib/firmware/lab/other.bin", "stock")
    machine.at("/lib/firmware/lab/nic.bin").symlink_to("other.bin")
    before = machine.files()
    rig.succeed(rig.nic("v1"))
    assert (target.read_text(), machine.running()["lab_nic"][2]) == ("stock", ["v1"])
    rig.succeed(rig.nic("v1"), state="absent")
    assert machine.files() == before


def test_two_paths_that_the_node_links_to_one_folder_are_one_file(rig, machine):
    machine.at("/lib/firmware/lab").mkdir()
    machine.at("/lib/firmware/alias").symlink_to("lab")
    (rig.tree("v1") / "firmware/alias").symlink_to("lab")
    before = machine.files()
    rig.succeed(rig.nic("v1"))
    assert not rig.succeed(rig.nic("v1")).changed
    rig.succeed(rig.nic("v1"), state="absent")
    assert machine.files() == before


def test_a_file_that_was_there_already_stays_after_removal(rig, machine):
    machine.write("/lib/firmware/lab/nic.bin", "v1")
    before = machine.files()
    rig.succeed(rig.nic("v1"))
    rig.succeed(rig.nic("v2"))
    rig.succeed(rig.nic("v3"))
    rig.succeed(rig.nic("v3"), state="absent")
    assert machine.files() == before


def test_two_drivers_share_equal_bytes_and_may_not_disagree(rig, machine):
    rig.succeed(rig.nic("v1"))
    outcome = rig.apply(rig.nic("v1"), rig.driver("lab_solo", "v2", firmware="/firmware"))
    assert "lab_nic and lab_solo bring different bytes for /lib/firmware/lab/nic.bin" in outcome.message
    rig.succeed(rig.nic("v1"), rig.driver("lab_solo", "v1", firmware="/firmware"))
    rig.succeed(rig.nic("v1"), state="absent")
    assert machine.at("/lib/firmware/lab/nic.bin").read_text() == "v1"
    rig.succeed({"name": "lab_solo"}, state="absent")
    assert not machine.at("/lib/firmware/lab").exists()


def test_a_file_that_a_package_has_since_replaced_is_left_at_removal(rig, machine):
    rig.succeed(rig.nic("v1"))
    packaged = machine.write("/lib/firmware/lab/nic.bin", "from a package")
    assert "changed by someone else" in rig.succeed(rig.nic("v1"), state="absent").warnings[0]
    assert packaged.read_text() == "from a package"


def test_the_class_path_is_set_on_request_at_boot_too_and_restored(rig, machine):
    machine.write(CLASS_PATH, "/theirs\n")
    options = {"firmware_path": "/var/lib/firmware/", "set_firmware_class_path": True}
    rig.succeed(rig.nic("v1"), **options)
    assert machine.at(CLASS_PATH).read_text() == "/var/lib/firmware"
    assert not rig.succeed(rig.nic("v1"), **options).changed
    rig.succeed(rig.nic("v1"), state="absent")
    assert machine.at(CLASS_PATH).read_text() == "/theirs"
    rig.succeed(rig.nic("v1"), **options)
    machine.boot()
    assert machine.running()["lab_nic"][2] == ["v1"]


def test_a_folder_in_the_way_is_refused(rig, machine):
    machine.at("/lib/firmware/lab/nic.bin").mkdir(parents=True)
    assert "is a folder or a device" in rig.apply(rig.nic("v1")).message


@pytest.mark.parametrize("path", ["firmware", "/", "/a/../etc", "/a\nb", "/" + "x" * 300])
def test_a_bad_firmware_path_is_refused(rig, path):
    with pytest.raises(Exception, match="firmware_path"):
        rig.apply(rig.nic("v1"), firmware_path=path)


def test_a_file_where_a_folder_is_needed_is_named(rig, machine):
    machine.write("/lib/firmware/lab/more", "a file")
    assert "needs a folder where the node has the file /usr/lib/firmware/lab/more." in rig.apply(rig.nic("v1")).message

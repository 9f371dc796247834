import os
import shutil
import tarfile

import pytest

from tests.support.kofiles import build_id, make_ko
from tests.support.machine import KERNEL, NEXT_KERNEL
from tests.support.rig import Rig


def test_dependencies_load_first_from_the_image_and_from_the_node(rig, machine):
    outcome = rig.succeed(rig.nic("v1", parameters=["val=3"]))
    assert rig.kernel_commands() == ["insmod lab_core", "modprobe uio", "insmod lab_nic"]
    assert machine.running()["lab_nic"] == (build_id("lab_nic"), {"val": "3", "msg": "0", "secret": "0"}, ["v1"])
    (driver,) = outcome.drivers
    assert (driver.state, driver.ready, driver.reloaded, driver.running.version) == ("loaded", True, True, "v1")


def test_a_run_with_nothing_to_change_makes_one_call(rig):
    entries = [rig.nic("v1", parameters=["secret=1", 'msg="hi there"']), rig.driver("lab_aux", "v1")]
    rig.succeed(*entries)
    assert not rig.succeed(*entries).changed
    assert rig.link.calls == ["inspect"]


def test_only_files_that_the_node_lacks_are_sent(rig):
    rig.succeed(rig.nic("v1"))
    (rig.tree("v1") / "firmware/lab/nic.bin").write_text("patched")
    rig.succeed(rig.nic("v1"))
    with tarfile.open(rig.link.sent[-1]) as archive:
        assert [member.size for member in archive] == [len("patched")]
    assert rig.machine.running()["lab_nic"][2] == ["patched"]


def test_a_new_build_is_really_reloaded_and_unloading_runs_in_reverse(rig, machine):
    rig.succeed(rig.nic("v1"))
    rig.succeed(rig.nic("v2"))
    assert rig.kernel_commands() == ["rmmod lab_nic", "rmmod lab_core", "insmod lab_core", "insmod lab_nic"]
    assert machine.running()["lab_nic"][0] == build_id("lab_nic", build="v2")
    assert not machine.at("/lib/firmware/lab/more/v1.bin").exists()


@pytest.mark.parametrize(("before", "after"), [(["val=1"], ["val=2"]), (["secret=1"], ["secret=2"]), (["val=1"], [])])
def test_a_change_of_parameters_reloads_only_the_module(rig, before, after):
    rig.succeed(rig.nic("v1", parameters=before))
    rig.succeed(rig.nic("v1", parameters=after))
    assert rig.kernel_commands() == ["rmmod lab_nic", "insmod lab_nic"]
    assert rig.machine.commands[-1][2:] == after


def test_a_new_version_name_for_the_same_build_reloads_nothing(rig):
    rig.succeed(rig.nic("v1"))
    outcome = rig.succeed(rig.nic("v1", version="renamed"))
    assert (rig.kernel_commands(), outcome.drivers[0].running.version) == ([], "renamed")


def by_hand(rig, build, *parameters):
    rig.machine.run(["rmmod", "lab_nic"])
    assert rig.machine.run(["insmod", rig.tree(build) / f"opt/lib/modules/{KERNEL}/lab_nic.ko", *parameters]).code == 0


def rot(file):
    """Damage on the disk, which leaves the file's time alone."""
    time = file.stat().st_mtime_ns
    file.write_text("junk")
    os.utime(file, ns=(time, time))


DRIFTS = {
    "rmmod": (lambda rig: rig.machine.run(["rmmod", "lab_nic"]), "missing"),
    "another build": (lambda rig: by_hand(rig, "v2"), "drifted"),
    "a hidden parameter": (lambda rig: by_hand(rig, "v1", "val=3", "secret=9"), "drifted"),
    "sysfs": (lambda rig: rig.machine.write("/sys/module/lab_nic/parameters/val", "8\n"), "drifted"),
    "firmware": (lambda rig: rot(rig.machine.at("/lib/firmware/lab/nic.bin")), "drifted"),
    "a reboot without our unit": (lambda rig: rig.machine.power_on(), "missing"),
}


@pytest.mark.parametrize(("drift", "state"), DRIFTS.values(), ids=DRIFTS)
def test_drift_is_seen_in_the_kernel_and_repaired(rig, machine, drift, state):
    entry = rig.nic("v1", parameters=["val=3", "secret=4"])
    rig.succeed(entry)
    right = machine.running(), machine.files()
    drift(rig)
    assert rig.apply(entry, state="query").drivers[0].state == state
    assert rig.succeed(entry).changed
    assert (machine.running(), machine.files()) == right
    assert machine.at("/sys/module/lab_nic/parameters/val").read_text() == "3\n"


def test_the_same_build_loaded_by_another_tool_is_adopted_without_a_reload(rig, machine):
    shutil.copytree(rig.tree("v1") / "firmware", machine.at("/lib/firmware"), dirs_exist_ok=True)
    machine.run(["modprobe", "uio"])
    machine.run(["insmod", rig.tree("v1") / f"opt/lib/modules/{KERNEL}/lab_core.ko"])
    by_hand(rig, "v1", "val=16")
    assert rig.succeed(rig.nic("v1", parameters=["val=0x10"])).drivers[0].ready
    assert rig.kernel_commands() == []
    rig.succeed(rig.nic("v1"))
    assert machine.running()["lab_nic"][1]["val"] == "0"


def test_a_record_for_another_kernel_leads_to_no_unload(two_kernels):
    rig = two_kernels
    rig.succeed(rig.nic("v1", persistent=False))
    rig.machine.boot(NEXT_KERNEL)
    rig.succeed(rig.nic("v1", persistent=False))
    assert rig.kernel_commands() == ["insmod lab_core", "modprobe uio", "insmod lab_nic"]
    assert rig.machine.running()["lab_nic"][0] == build_id("lab_nic", NEXT_KERNEL)


def test_a_trailing_plus_in_the_release_finds_the_module_folder(tmp_path):
    rig = Rig(tmp_path, kernels=("6.1.21-v8+",))
    rig.tree("v1", kernels=["6.1.21-v8+"])
    assert rig.succeed(rig.nic("v1")).drivers[0].ready


def test_a_parameter_that_the_module_lacks_is_reported_on_every_run(rig):
    entries = [rig.nic("v1", parameters=["vall=1", "dyndbg=+p"]), {"name": "snd-aloop", "parameters": ["idx=1"]}]
    first, second = rig.succeed(*entries), rig.succeed(*entries)
    assert first.warnings == second.warnings
    assert [line.split("'")[1] for line in second.warnings] == ["vall", "idx"]
    assert not second.changed


def test_load_first_is_honoured_and_reloading_it_reloads_what_follows(rig):
    rig.succeed(rig.driver("lab_solo", "v1", load_first=["snd-aloop", "lab_core"]))
    assert rig.kernel_commands() == ["modprobe snd_aloop", "insmod lab_core", "modprobe uio", "insmod lab_solo"]
    rig.tree("v1", core="v2")
    rig.succeed(rig.driver("lab_solo", "v1", load_first=["snd-aloop", "lab_core"]))
    assert rig.kernel_commands() == ["rmmod lab_solo", "rmmod lab_core", "insmod lab_core", "insmod lab_solo"]


def test_a_soft_dependency_loads_first_and_may_be_missing(rig):
    rig.tree("v1", soft_pre=["mdio", "no_such"], soft_post=["lab_aux"])
    rig.succeed(rig.nic("v1"))
    assert list(rig.machine.modules) == ["mdio", "lab_core", "uio", "lab_nic", "lab_aux"]
    assert not rig.succeed(rig.nic("v1")).changed


def test_removal_spares_what_another_driver_needs(rig, machine):
    rig.succeed(rig.nic("v1"), rig.driver("lab_aux", "v1"), rig.driver("lab_solo", "v1"))
    rig.succeed({"name": "lab_nic", "state": "absent"})
    assert set(machine.modules) == {"lab_core", "lab_aux", "uio", "lab_solo"}
    rig.succeed(state="absent", prune=True)
    assert machine.modules == {}


def test_drivers_that_share_a_module_change_together_or_not_at_all(rig, machine):
    rig.succeed(rig.nic("v1"), rig.driver("lab_aux", "v1"))
    before = machine.running()
    assert "different builds of lab_core" in rig.apply(rig.nic("v2")).message
    assert rig.apply(rig.nic("fails"), rig.driver("lab_aux", "fails")).failed
    assert machine.running() == before
    rig.succeed(rig.nic("v2"), rig.driver("lab_aux", "v2"))
    assert machine.running()["lab_aux"][0] == build_id("lab_aux", build="v2")


def test_one_drivers_failure_leaves_an_unrelated_drivers_change_in_place(rig, machine):
    outcome = rig.apply(rig.driver("lab_solo", "fails"), rig.nic("v1"))
    assert [(one.state, one.ready) for one in outcome.drivers] == [("rolled-back", False), ("loaded", True)]
    assert set(machine.modules) == {"lab_core", "uio", "lab_nic"}


def test_a_driver_may_depend_on_a_module_that_another_ships(rig, machine):
    (rig.tree("v1") / f"opt/lib/modules/{KERNEL}/lab_core.ko").unlink()
    rig.succeed(rig.nic("v1"), rig.driver("lab_core", "v2"))
    rig.succeed(rig.driver("lab_core", "v3"))
    assert rig.kernel_commands() == ["rmmod lab_nic", "rmmod lab_core", "insmod lab_core", "insmod lab_nic"]


def test_a_driver_missing_from_the_input_stays_unless_pruned(rig, machine):
    rig.succeed(rig.nic("v1"), rig.driver("lab_solo", "v1"))
    outcome = rig.succeed(rig.driver("lab_solo", "v1", selector={"rack": "a"}))
    assert [(one.state, one.ready) for one in outcome.drivers] == [("not-selected", True), ("unlisted", True)]
    assert not outcome.changed
    rig.succeed(rig.driver("lab_solo", "v1", selector={"rack": "a"}), prune=True)
    assert machine.modules == {}


def test_selectors_match_given_and_derived_labels(rig):
    entry = rig.nic("v1", selector={"rack": "a", "kubernetes.io/arch": "amd64"})
    assert rig.succeed(entry, node_labels={"rack": "b"}).drivers[0].state == "not-selected"
    assert rig.succeed(entry, node_labels={"rack": "a"}).drivers[0].state == "loaded"


def test_hardware_expressions_see_the_pci_bus(rig, machine):
    entry = rig.nic("v1", hardware="pci[?vendor=='8086' && class=='0200']")
    assert rig.succeed(entry).drivers[0].state == "not-selected"
    for name, text in {"vendor": "0x8086\n", "class": "0x020000\n"}.items():
        machine.write(f"/sys/bus/pci/devices/0000:01:00.0/{name}", text)
    assert rig.succeed(entry).drivers[0].state == "loaded"


def test_check_mode_changes_nothing_and_plans_what_a_run_does(rig, machine):
    machine.run(["modprobe", "lab_rdma"])
    entry = rig.nic("v1", replaces=["lab_rdma"])
    before = machine.running(), machine.files(), sorted(machine.at("/run").rglob("*"))
    checked = rig.succeed(entry, check_mode=True)
    assert (machine.running(), machine.files(), sorted(machine.at("/run").rglob("*"))) == before
    assert (checked.changed, checked.drivers[0].ready, rig.predicted.drivers[0].ready) == (True, None, True)
    assert checked.steps == rig.succeed(entry).steps


REFUSED = {
    "vermagic": ({"kernel": "5.10.0-9-amd64"}, "vermagic '5.10.0-9-amd64"),
    "vermagic flags": ({"vermagic": f"{KERNEL} SMP preempt_rt"}, "this kernel's own headers"),
    "architecture": ({"architecture": "aarch64"}, "built for aarch64"),
    "dependency": ({"depends": ["videodev"]}, "needs the module videodev"),
    "kernel symbol": ({"versions": {"module_layout": 2}}, "version of module_layout"),
    "in-tree symbol": ({"versions": {"uio_register": 8}}, "version of uio_register"),
    "own symbol": ({"versions": {"lab_call": 6}}, "version of lab_call"),
}


@pytest.mark.parametrize(("traits", "words"), REFUSED.values(), ids=REFUSED)
def test_a_build_that_cannot_load_is_refused_before_any_unload(rig, machine, traits, words):
    rig.succeed(rig.nic("v1"))
    before = machine.files()
    rig.tree("v2", **traits)
    outcome = rig.apply(rig.nic("v2"), rig.driver("lab_solo", "v1"))
    assert outcome.failed and words in outcome.message and "Nothing was changed" in outcome.message
    assert (rig.kernel_commands(), machine.files(), outcome.changed) == ([], before, False)
    assert (outcome.drivers[0].ready, outcome.drivers[0].running.version) == (True, "v1")


def test_an_unsigned_build_is_refused_where_signatures_are_enforced(rig, machine):
    machine.write("/sys/module/module/parameters/sig_enforce", "Y\n")
    assert "is not signed" in rig.apply(rig.driver("lab_solo", "v1")).message
    (rig.tree("v1") / f"opt/lib/modules/{KERNEL}/lab_solo.ko").write_bytes(make_ko("lab_solo", signed=True))
    assert rig.succeed(rig.driver("lab_solo", "v1")).changed


def test_no_mapping_fails_the_host_unless_it_is_to_be_skipped(rig):
    entry = {"name": "lab_nic", "mappings": [{"regexp": "el9", "path": str(rig.tree("v1"))}]}
    outcome = rig.apply(entry, rig.driver("lab_solo", "v1"))
    assert outcome.failed and KERNEL in outcome.message and "el9" in outcome.message
    assert rig.machine.modules == {}
    outcome = rig.succeed(entry, rig.driver("lab_solo", "v1"), unmapped="skip")
    assert [one.state for one in outcome.drivers] == ["no-mapping", "loaded"]

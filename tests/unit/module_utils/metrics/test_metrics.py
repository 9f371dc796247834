"""The node's Prometheus metrics on a fake machine, as Prometheus's own parser reads them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._metrics import gauges
from ansible_collections.baremetal.kmod.plugins.module_utils._store.layout import METRICS, RUNTIME
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agent import add_systemctl, agent, tick
from tests.support.machine import KERNEL, NEXT_KERNEL

FOLDER = "/var/lib/exporter/text files"
FILE = f"{FOLDER}/baremetal_kmod.prom"
FORMAT_1 = Path(__file__).with_name("metrics-formats") / "1.json"


def samples(machine, path=FILE):
    families = text_string_to_metric_families(machine.at(path).read_text())
    return {one.name.removeprefix("baremetal_kmod_"): one for family in families for one in family.samples}


def raised(machine):
    """The gauges that are not 0, without those that never are."""
    always = {"drivers", "driver_info", "driver_modprobe_args", "written_timestamp_seconds"}
    return {name.removeprefix("driver_") for name, one in samples(machine).items() if one.value and name not in always}


def version(machine):
    return samples(machine)["driver_info"].labels["version"]


def test_any_user_can_read_what_runs_but_no_parameters_value(rig, machine):
    began, umask = int(time.time()), os.umask(0o077)
    try:
        rig.succeed(rig.nic("v1", parameters=["secret=hunter2", "val=3"]), metrics_dir=FOLDER)
    finally:
        os.umask(umask)
    found, nic = samples(machine), {"driver": "lab_nic", "driver_namespace": "default"}
    build = {"module": "lab_nic", "version": "v1", "build_id": machine.running()["lab_nic"][0], "kernel": KERNEL}
    assert found["driver_info"].labels == nic | build
    assert found["driver_modprobe_args"].labels == nic | {"args": "", "names": "secret,val"}
    assert (found["drivers"].value, raised(machine)) == (1, {"ready", "reboot_safe"})
    assert began <= found["written_timestamp_seconds"].value <= time.time()
    assert "hunter2" not in machine.at(FILE).read_text()
    assert [machine.at(path).stat().st_mode & 0o777 for path in (FILE, FOLDER, f"{FOLDER}/..")] == [0o644, 0o755, 0o755]
    assert os.listdir(machine.at(FOLDER)) == ["baremetal_kmod.prom"]


def test_a_label_stays_text():
    text = 'a"} 1\nevil{x="\\n ü'
    (family,) = text_string_to_metric_families(f"name{gauges._labels({'version': text})} 1\n")
    assert [one.labels for one in family.samples] == [{"version": text}]


def test_check_mode_tells_what_a_run_does_and_a_second_run_is_one_execution(rig, machine):
    for folder, state in ((FOLDER, "present"), ("/srv", "present"), ("absent", "present"), (FOLDER, "present")):
        before = machine.files()
        checked = rig.succeed(rig.nic("v1"), metrics_dir=folder, state=state, check_mode=True)
        assert checked.changed and machine.files() == before
        assert rig.succeed(rig.nic("v1"), metrics_dir=folder, state=state).steps == checked.steps
        assert [path for path in machine.files() if path.endswith(".prom")] == (
            [] if folder == "absent" else [f"{folder[1:]}/baremetal_kmod.prom"]
        )
        for again in (folder, "", " "):
            assert not rig.succeed(rig.nic("v1"), metrics_dir=again).changed and rig.link.calls == ["inspect"]


def test_they_follow_an_upgrade_a_rollback_and_a_refusal_with_no_call_to_spare(rig, machine):
    rig.succeed(rig.nic("v1"), metrics_dir=FOLDER)
    with machine.at(FILE).open() as reader:
        rig.succeed(rig.nic("v2"))
        assert 'version="v1"' in reader.read() and version(machine) == "v2"
    assert rig.link.calls == ["inspect", "converge"]
    assert rig.apply(rig.nic("fails")).failed and rig.link.calls == ["inspect", "converge"]
    machine.boot()
    assert (version(machine), raised(machine)) == ("v2", {"ready", "reboot_safe", "change_failed", "rolled_back"})
    assert not rig.apply(rig.nic("v2", path="/nowhere")).changed
    assert raised(machine) == {"ready", "reboot_safe", "change_failed"}
    assert rig.succeed(rig.nic("v2")).steps == (f"renew the metrics in {FILE}",)
    assert raised(machine) == {"ready", "reboot_safe"}


@pytest.mark.parametrize("build", ["v1", "fails"])
def test_they_go_with_the_last_driver_even_if_it_never_loaded(rig, machine, build):
    before = machine.files()
    rig.apply(rig.nic(build), metrics_dir=FOLDER)
    assert ("rolled_back" in raised(machine)) == (build == "fails")
    checked = rig.succeed(rig.nic(build), metrics_dir=FOLDER, state="absent", check_mode=True)
    assert rig.succeed(rig.nic(build), metrics_dir=FOLDER, state="absent").steps == checked.steps != ()
    assert machine.files() == before
    assert not rig.succeed(rig.nic(build), metrics_dir=FOLDER, state="absent").changed


def test_a_boot_tells_of_a_driver_that_is_not_persistent_and_turning_them_off_leaves_no_unit(rig, machine):
    nic = rig.nic("v1", persistent=False)
    rig.succeed(nic, metrics_dir=FOLDER)
    assert raised(machine) == {"ready"}
    machine.boot()
    assert raised(machine) == set()
    rig.succeed(nic, metrics_dir="absent")
    assert [path for path in machine.files() if "metrics" in path or "exporter" in path or ".service" in path] == []


def test_they_tell_of_a_reboot_that_is_due_unsafe_or_failed(rig, machine):
    rig.succeed(rig.nic("v1"), metrics_dir=FOLDER)
    rig.succeed(rig.nic("fails"), activate="reboot")
    assert raised(machine) == {"ready", "reboot_safe", "reboot_needed", "reboot_pending"}
    machine.boot()
    assert (version(machine), raised(machine)) == ("v1", {"ready", "reboot_safe", "boot_failed"})
    machine.install_kernel(NEXT_KERNEL)
    machine.boot(NEXT_KERNEL)
    assert raised(machine) == {"boot_failed"}


def test_the_installed_agent_tells_of_drift_and_then_of_its_repair(rig, machine):
    add_systemctl(machine)
    nic = rig.nic("v1", parameters=["val=3"])
    rig.succeed(nic, metrics_dir=FOLDER, agent=agent(agent_repair=False))
    machine.run(["rmmod", "lab_nic"])
    command = [sys.executable, "-I", "-S", machine.at(RUNTIME), "agent"]
    subprocess.run(command, env={"BAREMETAL_KMOD_ROOT": machine.root}, check=True)
    assert raised(machine) == {"drifted", "reboot_safe"}
    rig.succeed(nic, agent=agent())
    machine.run(["rmmod", "lab_nic"])
    machine.at(FILE).unlink()
    assert tick(machine)[0] == 0 and raised(machine) == {"ready", "reboot_safe"}


def test_a_folder_that_cannot_be_written_fails_no_change_boot_or_tick(rig, machine):
    add_systemctl(machine)
    machine.write(FOLDER, "a file")
    for build in ("v1", "v2"):
        (warning,) = rig.succeed(rig.nic(build), metrics_dir=FOLDER, agent=agent()).warnings
        assert warning.startswith(f"the metrics in {FOLDER} are not up to date: Not a directory")
    assert "not up to date" in machine.boot() and machine.running()["lab_nic"][2] == ["v2"]
    assert tick(machine)[0] == 0 and not rig.succeed(rig.nic("v2")).changed


def test_a_link_in_the_files_place_is_replaced_and_not_followed_and_a_query_or_a_pause_writes_nothing(rig, machine):
    rig.succeed(rig.nic("v1"), metrics_dir=FOLDER)
    machine.at(FILE).unlink()
    machine.at(FILE).symlink_to(other := machine.write("/etc/other", "kept"))
    for options in ({"state": "query"}, {"paused": True}):
        assert not rig.succeed(rig.nic("v1"), **options).changed and machine.at(FILE).is_symlink()
    assert rig.succeed(rig.nic("v1")).changed
    assert (other.read_text(), version(machine)) == ("kept", "v1")


def test_format_1_is_read_and_a_newer_one_is_left_alone(rig, machine):
    rig.succeed(rig.nic("v1"))
    machine.write(METRICS, FORMAT_1.read_text())
    machine.boot()
    assert "rolled_back" in raised(machine)
    newer = machine.write(METRICS, FORMAT_1.read_text().replace('"format":1', '"format":2'))
    (warning,) = rig.succeed(rig.nic("v2"), metrics_dir="absent").warnings
    assert "has format 2" in warning and newer.exists()


@pytest.mark.parametrize("folder", ["metrics", "/", "/a/../b", "False", "/a\nb"])
def test_a_bad_folder_is_refused_with_the_way_to_turn_them_off(rig, folder):
    with pytest.raises(KmodError, match=r"metrics_dir: .* or `absent`"):
        rig.apply(rig.nic("v1"), metrics_dir=folder)

"""With no cluster, the role only prepares hosts."""

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._devices import families as discovered
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.accelerators.plugins import as_driver
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators import FAMILIES
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators.model import (
    Family,
    HostPath,
    Option,
    Plugin,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.schema.types import Integer

from tests.support import sysfs
from tests.support.accelerators import config_map, load, resource, run, template
from tests.support.machine import Machine
from tests.support.rig import DirectLink


@pytest.fixture
def machine(tmp_path):
    return Machine.create(tmp_path / "root")


@pytest.fixture
def play(machine, tmp_path):
    def played(entries=None, manifests=(), check=False, **order):
        wanted = load(tmp_path, entries, manifests)
        return run({"n1": DirectLink(machine)}, wanted, settings={"dry_run": check}, **order)

    return played


def test_auto_prepares_what_it_finds_once_and_removal_undoes_it(machine, play):
    qat, _, _ = sysfs.qat(machine), sysfs.dsa(machine), sysfs.gpu(machine, load=False)
    assert play("auto", check=True).changed and sysfs.take_writes(machine) == []
    first = play("auto")
    assert first.states("n1") == {"gpu.default": "no-driver", "qat.default": "prepared", "dsa.default": "prepared"}
    assert sysfs.vf_drivers(machine, qat) == ["vfio-pci"] * 2 and len(sysfs.queues(machine)) == 4
    assert not play("auto").changed
    assert play("auto", state="absent").changed
    assert (sysfs.vfs(machine, qat), sysfs.queues(machine)) == ([], {})
    assert not play("auto", state="absent").changed


def test_a_nodes_own_file_replaces_the_shared_one(machine, play):
    qat = sysfs.qat(machine)
    services = sysfs.read(machine, qat, "qat/cfg_services")
    files = {"qat.conf": "ServicesEnabled=dc", "qat-n1.conf": "\ufeff# mine\r\nAutoresetEnabled = on\r\n"}
    assert not play(None, [resource("qat", provisioningConfig="c"), config_map("c", files)]).errors
    assert [sysfs.read(machine, qat, f"qat/{name}") for name in ("cfg_services", "auto_reset")] == [services, "on"]


def test_a_dlb_resource_gets_a_vf_only_by_naming_the_init_image(machine, play):
    dlb = sysfs.dlb(machine)
    assert not play(None, [resource("dlb")]).changed
    play(None, [resource("dlb", initImage="intel/intel-dlb-initcontainer:0.36.0")])
    assert len(sysfs.vfs(machine, dlb)) == 1


def test_another_vendors_card_gets_vfs_where_it_is_selected_and_keeps_them_until_pruned(machine, play):
    nic = sysfs.nic(machine)
    entry = {"family": "sriov", "device": "1AF4:1ab0", "vfs": 3, "driver": "vfio-pci", "selector": {"role": "edge"}}
    assert play([entry]).states("n1") == {"sriov.default": "not-selected"}
    play([entry], node_labels={"role": "edge"})
    assert sysfs.vf_drivers(machine, nic) == ["vfio-pci"] * 3
    assert not play([entry]).changed and not play([]).changed and not play([], prune=True, paused=True).changed
    assert play([], prune=True).changed and sysfs.vfs(machine, nic) == []


def test_a_pci_address_may_be_written_as_lspci_shows_it(machine, play):
    nic = sysfs.nic(machine)
    assert play([{"family": "sriov", "device": nic.removeprefix("0000:"), "vfs": 1}], check=True).changed


def test_a_qat_chip_that_has_no_feature_label_is_served_with_an_empty_selector(machine, play):
    sysfs.qat(machine, device="19e2")
    entry = {"family": "qat", "kernel_vf_drivers": "c3xxxvf", "selector": {}}
    assert play([entry], check=True).states("n1") == {"qat.default": "prepared"}


def test_a_host_without_the_device_is_passed_over(play):
    done = play(["qat", {"family": "sriov", "device": "8086:1593"}])
    assert set(done.states("n1").values()) == {"not-selected"} and not (done.changed or done.errors)


def test_a_missing_config_map_is_an_error_only_where_it_is_needed(machine, play):
    given = [resource("dsa", provisioningConfig="c")]
    assert not play(None, given).errors
    sysfs.dsa(machine)
    assert (
        "input.yaml:1: dsa.a: the ConfigMap kube-system/c is not among the manifests" in play(None, given).errors["n1"]
    )


def test_two_accelerators_that_disagree_about_a_device_change_nothing(machine, play):
    sysfs.dsa(machine)
    done = play([{"family": "dsa", "name": name, "template": template(name)} for name in ("a", "b")])
    assert "want different things" in done.errors["n1"] and sysfs.queues(machine) == {}


def test_an_accelerator_serves_the_devices_that_its_options_name(machine, play):
    sysfs.vpu(machine, usb=False)
    qat = sysfs.qat(machine, device="4946")
    assert play(["auto", "qat"]).states("n1") == {"qat.default": "not-selected", "vpu.pci": "prepared"}
    assert sysfs.vfs(machine, qat) == []


def test_another_vendors_device_is_one_entry_in_each_table(machine, play, monkeypatch, tmp_path):
    found = discovered.HardwareFamily("example.com/tpu", vendor="1ac1", ids=("089a",))
    plugin = Plugin("tpu-plugin", (HostPath("/sys/class/apex"),), repository="registry.example.com", release="1.2.0")
    monkeypatch.setitem(discovered.FAMILIES, "tpu", found)
    monkeypatch.setitem(FAMILIES, "tpu", Family("tpu", plugin, (Option("slots", Integer(1, 8), "", "--slots", 1),)))
    sysfs.pci(machine, "0880", "089a", vendor="1ac1")
    done = play("auto")
    assert (done.states("n1"), done.hosts["n1"].labels) == ({"tpu.default": "prepared"}, {"example.com/tpu": "true"})
    (entry,) = load(tmp_path, [{"family": "tpu", "slots": 4}]).accelerators
    (container,) = as_driver(entry).device_plugin.pod["containers"]
    assert (container["image"], container["args"]) == ("registry.example.com/tpu-plugin:1.2.0", ["--slots", "4"])

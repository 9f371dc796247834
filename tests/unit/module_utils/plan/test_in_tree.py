import shutil

from ansible_collections.baremetal.kmod.plugins.module_utils._commands.converge import converge
from ansible_collections.baremetal.kmod.plugins.module_utils._commands.intree_removal import removal_request

from tests.support.kofiles import build_id
from tests.support.machine import KERNEL


def test_replaced_modules_go_in_order_and_come_back_with_their_parameters(rig, machine):
    machine.run(["modprobe", "lab_nic", "val=7"])
    for name in ("lab_rdma", "snd_aloop"):
        machine.run(["modprobe", name])
    before = machine.running(), machine.files()
    rig.succeed(rig.nic("v1", replaces=["snd-aloop", "not_here", "lab_rdma", "lab_nic"]))
    assert rig.kernel_commands()[:3] == ["rmmod snd_aloop", "rmmod lab_rdma", "rmmod lab_nic"]
    assert machine.running()["lab_nic"][0] == build_id("lab_nic")
    rig.succeed(rig.nic("v1"), state="absent")
    assert (machine.running(), machine.files()) == before
    assert [path.name for path in machine.at("/run").iterdir()] == ["systemd"]


def test_a_namesake_is_swapped_without_being_listed(rig, machine):
    machine.run(["modprobe", "lab_nic"])
    assert rig.succeed(rig.nic("v1")).drivers[0].running.build_id == build_id("lab_nic")


def test_a_module_that_holds_the_namesake_is_named(rig, machine):
    machine.run(["modprobe", "lab_rdma"])
    message = rig.apply(rig.nic("v1")).message
    assert message == (
        "lab_nic: cannot unload lab_nic: held by lab_rdma (module). Nothing was changed. "
        "Add lab_rdma to `replaces`, or set `activate: reboot`."
    )


def test_a_built_in_module_is_refused_every_time(rig):
    for _ in range(2):
        outcome = rig.apply(rig.nic("v1", replaces=["ext4"]))
        assert "ext4 is built into the kernel" in outcome.message and not outcome.changed


def test_a_replaced_module_that_returns_is_removed_again(rig, machine):
    rig.succeed(rig.nic("v1", replaces=["snd-aloop"]))
    machine.run(["modprobe", "snd_aloop"])
    rig.succeed(rig.nic("v1", replaces=["snd_aloop"]))
    assert rig.kernel_commands() == ["rmmod snd_aloop"]


def test_a_module_taken_off_the_list_comes_back(rig, machine):
    machine.run(["modprobe", "snd_aloop"])
    rig.succeed(rig.nic("v1", replaces=["snd-aloop"]))
    rig.succeed(rig.nic("v1"))
    assert rig.kernel_commands() == ["modprobe snd_aloop"]


def test_the_in_tree_driver_comes_back_also_after_a_reboot_in_which_it_never_ran(rig, machine):
    machine.run(["modprobe", "lab_rdma"])
    before = machine.running()
    rig.succeed(rig.nic("v1", replaces=["lab_rdma"]))
    machine.boot(coldplug=["lab_nic", "lab_rdma"])
    assert "lab_rdma" not in machine.modules
    rig.succeed(rig.nic("v1"), state="absent")
    assert machine.running() == before


def test_an_in_tree_module_gets_parameters_and_its_old_ones_back(rig, machine):
    machine.run(["modprobe", "snd_aloop", "index=4"])
    before = machine.running()
    entry = {"name": "snd-aloop", "parameters": {"index": 2, "secret": 1}}
    assert rig.succeed(entry).drivers[0].ready
    assert machine.running()["snd_aloop"][1] == {"index": "2", "secret": "1"}
    assert not rig.succeed(entry).changed
    machine.boot(coldplug=["snd_aloop"])
    assert machine.running()["snd_aloop"][1] == {"index": "2", "secret": "1"}
    rig.succeed(entry, state="absent")
    assert machine.running() == before


def test_removal_unloads_an_in_tree_module_only_if_we_brought_it(rig, machine):
    machine.run(["modprobe", "snd_aloop"])
    entries = [{"name": "snd_aloop"}, {"name": "lab_rdma"}]
    rig.succeed(*entries)
    rig.succeed(*entries, state="absent")
    assert list(machine.modules) == ["snd_aloop"]


def test_a_driver_moves_between_an_image_and_the_in_tree_module(rig, machine):
    rig.succeed(rig.nic("v1"))
    rig.succeed({"name": "lab_nic"})
    assert set(machine.modules) == {"mdio", "lab_nic"}
    assert machine.running()["lab_nic"][0] == build_id("lab_nic", build="in-tree")
    rig.succeed(rig.nic("v1"))
    assert set(machine.modules) == {"uio", "lab_core", "lab_nic"}


def test_a_build_that_could_not_be_brought_back_is_unloaded_only_with_consent(rig, machine):
    machine.run(["insmod", rig.tree("v2") / f"opt/lib/modules/{KERNEL}/lab_core.ko"])
    assert "Add lab_core to `replaces`" in rig.apply(rig.nic("v1")).message
    assert rig.succeed(rig.nic("v1", replaces=["lab_core"])).drivers[0].ready


def test_removal_alone_lasts_across_a_boot_and_is_undone(machine):
    def run(modules, state):
        report = converge(machine.node(), removal_request(machine.node(), modules, state, True))
        assert report.errors() == []
        return report.changed

    machine.run(["modprobe", "lab_rdma"])
    before = machine.running(), machine.files()
    assert [run(["lab-rdma", "lab_nic", "not_here"], "removed"), run(["lab_nic"], "removed")] == [True, False]
    assert list(machine.modules) == ["mdio"]
    machine.boot(coldplug=["lab_nic"])
    assert not machine.modules
    assert run(["lab_rdma", "lab_nic", "not_here"], "restored")
    assert (machine.running(), machine.files()) == before


def test_an_adopted_dkms_build_runs_again_after_removal(rig, machine):
    shutil.copytree(rig.tree("v1") / "firmware", machine.at("/lib/firmware"), dirs_exist_ok=True)
    for name in ("lab_core", "lab_nic"):
        content = (rig.tree("v1") / f"opt/lib/modules/{KERNEL}/{name}.ko").read_bytes()
        machine.write(f"/lib/modules/{KERNEL}/updates/dkms/{name}.ko", content)
    machine.run(["depmod", "-a", KERNEL])
    machine.run(["modprobe", "lab_nic"])
    before = machine.running(), machine.files()
    rig.succeed(rig.nic("v1"))
    assert rig.kernel_commands() == []
    rig.succeed(rig.nic("v2"))
    rig.succeed(rig.nic("v2"), state="absent")
    assert (machine.running(), machine.files()) == before


def test_replacing_what_a_needed_in_tree_module_stands_on_is_refused(rig, machine):
    assert "Take mdio out of `replaces`" in rig.apply({"name": "lab_nic", "replaces": ["mdio"]}).message
    assert "Take mdio out" in rig.apply({"name": "lab_rdma"}, rig.driver("lab_solo", "v1", replaces=["mdio"])).message
    assert machine.modules == {}

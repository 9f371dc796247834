"""Our rules among the node's own modprobe.d."""

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result

from tests.support.kofiles import build_id, make_ko
from tests.support.machine import KERNEL


def by_modprobe(machine, *arguments):
    machine.run(["rmmod", arguments[0]])
    assert machine.run(["modprobe", *arguments]).code == 0
    return machine.running()[arguments[0]]


@pytest.mark.parametrize("whose", ["the administrator's", "the in-tree module's"])
def test_a_softdep_does_not_lead_modprobe_past_our_build(rig, machine, whose):
    if whose == "the administrator's":
        machine.write("/etc/modprobe.d/00-site.conf", "softdep lab_nic pre: mdio\n")
    else:
        machine.write(f"/lib/modules/{KERNEL}/kernel/lab_nic.ko", make_ko("lab_nic", build="own", soft_pre=["mdio"]))
    rig.succeed(rig.nic("v1"))
    assert by_modprobe(machine, "lab_nic")[0] == build_id("lab_nic")


def test_udev_reads_the_rules_before_anything_is_unloaded(rig, machine):
    machine.run(["modprobe", "snd_aloop"])
    machine.write("/run/udev/control", "")
    seen = []

    def udevadm(*arguments):
        seen.append(
            (arguments, len(list(machine.at("/run/modprobe.d").glob("*.conf"))), "snd_aloop" in machine.modules)
        )
        return Result(0, "")

    machine.add_program("udevadm", udevadm)
    for _ in range(2):
        rig.succeed(rig.nic("v1", replaces=["snd_aloop"]))
    assert seen == [(("control", "--reload"), 1, True)]


def test_the_rules_of_an_earlier_release_are_replaced(rig, machine):
    rig.succeed(rig.nic("v1"))
    former = machine.write("/run/modprobe.d/baremetal-kmod.default.lab_nic.conf", "blacklist lab_rdma\n")
    rig.succeed(rig.nic("v1"))
    assert not former.exists() and rig.kernel_commands() == []


def test_modprobes_own_arguments_reach_the_module_but_the_sites_options_do_not(rig, machine):
    machine.write("/etc/modprobe.d/site.conf", "options lab_nic val=9\noptions lab-nic secret=9\n")
    rig.succeed(rig.nic("v1", parameters=["val=3"]))
    assert by_modprobe(machine, "lab_nic")[1] == {"val": "3", "msg": "0", "secret": "0"}
    assert by_modprobe(machine, "lab_nic", 'msg="a *;$(b)"', "val=4")[1] == {
        "val": "4",
        "msg": "a *;$(b)",
        "secret": "0",
    }


@pytest.mark.parametrize(
    ("path", "text", "warning"),
    [
        ("/etc/modprobe.d/a.conf", "options lab-nic \\\n msg=hunter2 val=1", "is loaded without msg. Put that in"),
        ("/lib/modprobe.d/a.conf", "options lab_core debug=1", "`options lab_core` in /usr/lib/modprobe.d/a.conf"),
        ("/proc/cmdline", "quiet lab_nic.msg=hunter2", "`options lab_nic` in the kernel's command line"),
        ("/proc/cmdline", "modprobe.blacklist=a,lab_nic", "`blacklist lab_nic` in the kernel's command line"),
        ("/etc/modprobe.d/a.conf", "blacklist lab_nic\r\n", "`blacklist lab_nic` in /etc/modprobe.d/a.conf"),
        ("/etc/modprobe.d/a.conf", "install lab_nic /bin/false", "`install lab_nic` in /etc/modprobe.d/a.conf"),
        ("/etc/modprobe.d/a.conf", "softdep lab_nic pre: mdio", "`softdep lab_nic` in /etc/modprobe.d/a.conf"),
    ],
)
def test_every_run_warns_of_a_line_that_is_not_applied(rig, machine, path, text, warning):
    machine.write(path, text)
    for _ in range(2):
        (said,) = rig.succeed(rig.nic("v1", parameters=["val=3"])).warnings
        assert warning in said and "hunter2" not in said


def test_lines_that_have_their_effect_or_none_give_no_warning(rig, machine):
    text = (
        "options snd_aloop index=1\noptions lab_nic val=3\noptions uio a=1\n# blacklist lab_nic\nblacklist lab_rdma\n"
    )
    machine.write("/etc/modprobe.d/a.conf", text)
    machine.write("/lib/modprobe.d/a.conf", "blacklist lab_nic")
    machine.write("/etc/modprobe.d/b.conf.old", "blacklist lab_nic")
    entries = rig.nic("v1", parameters=["val=3"], replaces=["lab_rdma"]), {"name": "snd_aloop"}
    assert rig.succeed(*entries).warnings == ()


def test_an_alias_is_resolved_as_modprobe_does(rig, machine):
    machine.write("/etc/modprobe.d/a.conf", "alias loop-sound snd_aloop\nalias rdma lab_rdma\n")
    machine.run(["modprobe", "lab_rdma"])
    before = machine.running(), machine.files()
    entry = {"name": "loop-sound", "parameters": {"index": 2}, "replaces": ["rdma"]}
    assert rig.succeed(entry).drivers[0].state == "loaded"
    assert machine.running()["snd_aloop"][1]["index"] == "2" and "lab_rdma" not in machine.modules
    outcome = rig.succeed(entry)
    assert (outcome.changed, outcome.drivers[0].state, rig.link.calls) == (False, "loaded", ["inspect"])
    machine.boot()
    assert list(machine.modules) == ["snd_aloop"]
    rig.succeed(entry, state="absent")
    assert (machine.running(), machine.files()) == before


def test_an_apostrophe_in_an_option_or_an_argument_stays_text(rig, machine):
    machine.write("/etc/modprobe.d/site.conf", "options lab_nic secret=it's\n")
    rig.succeed(rig.nic("v1"))
    assert by_modprobe(machine, "lab_nic", "msg='a;#b")[1] == {"val": "0", "msg": "'a;#b", "secret": "0"}


def test_an_in_tree_driver_gets_its_soft_dependencies_from_us_and_from_modprobe(rig, machine):
    machine.write(f"/lib/modules/{KERNEL}/modules.softdep", "softdep snd_aloop pre: mdio post: uio\n")
    rig.succeed({"name": "snd_aloop", "parameters": {"index": 1}})
    assert list(machine.modules) == ["mdio", "snd_aloop"]
    machine.run(["rmmod", "mdio"])
    assert by_modprobe(machine, "snd_aloop")[1]["index"] == "1" and list(machine.modules) == ["mdio", "snd_aloop"]

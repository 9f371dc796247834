import threading

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.link import UnreachableError

from tests.guests.direct import device, modules, nic
from tests.lab.host import wait_until

OLD = "build=v1 core=v1 firmware=fw-v1 val=3 msg= secret=7"


def old_build(controller, **fields):
    entry = nic("v1", parameters=["val=3", "secret=7"], **fields)
    controller.succeed(entry)
    return entry


def in_mid_swap(guest, controller):
    """Starts an upgrade, and returns once the old build is gone and the new one is in its slow init."""

    def stay_away():
        raise UnreachableError("the controller is gone too")

    controller.link.reconnect = stay_away
    run = threading.Thread(target=controller.apply, args=[nic("slow")])
    run.start()
    wait_until(lambda: "Loading" in guest.run("cat /proc/modules").stdout, 120, "the slow build")
    return run


@pytest.mark.quick
def test_a_build_that_fails_in_init_or_its_health_check_rolls_back_and_previous_goes_back(guest, controller):
    hooks = {
        name: ["sh", "-c", f"echo {name} $(cut -d' ' -f1 /dev/lab_nic) >> /tmp/hooks"]
        for name in ("pre_unload", "post_load")
    }
    old_build(controller, **hooks)
    before = guest.files(), modules(guest)
    message = controller.apply(nic("fails", **hooks)).message
    assert "rolled back" in message and "kernel: lab_nic: the device did not answer" in message
    assert device(guest) == OLD
    assert guest.run("cat /tmp/hooks").stdout.split("\n")[1:3] == ["pre_unload build=v1", "post_load build=v1"]
    unhealthy = {"command": ["test", "-e", "/sys/class/net/ens1f0"], "timeout": 2}
    assert "health_check (test) failed" in controller.apply(nic("v2", health_check=unhealthy)).message
    assert (device(guest), (guest.files(), modules(guest))) == (OLD, before)
    controller.succeed(nic("v2", health_check=["test", "-c", "/dev/lab_nic"]))
    assert device(guest).startswith("build=v2 core=v2 firmware=fw-v2")
    controller.succeed({"name": "lab_nic"}, state="previous")
    assert device(guest) == OLD


def test_a_kill_in_mid_swap_is_undone_by_the_next_run(guest, controller):
    entry = old_build(controller)
    before = guest.files()
    run = in_mid_swap(guest, controller)
    guest.run("kill -9 $(awk '{print $4}' /proc/$(pidof insmod)/stat)")
    run.join()
    assert "undo the interrupted change to lab_nic" in controller.succeed(entry).steps
    assert (device(guest), guest.files()) == (OLD, before)


def test_a_power_cut_in_mid_swap_is_undone_by_the_boot(guest, controller):
    entry = old_build(controller)
    before = guest.files()
    run = in_mid_swap(guest, controller)
    guest.run("sync")  # the worst case: the new firmware is on the disk
    guest.power_cut()
    run.join()
    guest.start()
    assert (device(guest), guest.files()) == (OLD, before)
    assert not controller.succeed(entry).changed


def test_a_full_disk_changes_nothing(guest, controller):
    old_build(controller)
    guest.run("mount -t tmpfs -o size=64k none /lib/firmware/lab; echo fw-v1 > /lib/firmware/lab/nic.bin")
    assert "KiB free" in controller.apply(nic("v2")).message
    assert device(guest) == OLD


def test_a_hung_unload_ends_as_reboot_needed(guest, controller):
    controller.succeed(nic("hangs"))
    outcome = controller.apply(nic("v2"), timeout=5)
    assert "unloading lab_nic did not end within 5 s" in outcome.message
    assert (outcome.drivers[0].state, outcome.drivers[0].ready, outcome.reboot.needed) == ("reboot-needed", False, True)


def test_an_oops_ends_as_reboot_needed(guest, controller):
    old_build(controller)
    outcome = controller.apply(nic("oopses"))
    assert "the kernel oopsed" in outcome.message and "NULL pointer dereference" in outcome.message
    assert (outcome.drivers[0].state, guest.run("cat /lib/firmware/lab/nic.bin").stdout) == ("reboot-needed", "fw-v1\n")

import subprocess
import sys

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result

from tests.support.agent import add_systemctl, agent, tick

TIMER = "/etc/systemd/system/baremetal-kmod-agent.timer"
GATE = "/run/baremetal-kmod-ready/default.lab_nic"
VAL = "/sys/module/lab_nic/parameters/val"


@pytest.fixture(autouse=True)
def systemd(machine):
    add_systemctl(machine)


def test_the_agent_is_installed_once_and_then_left_alone(rig, machine):
    assert "turn the node agent on" in rig.succeed(rig.nic("v1"), agent=agent(), check_mode=True).steps
    assert not machine.at(TIMER).exists()
    assert "turn the node agent on" in rig.succeed(rig.nic("v1"), agent=agent()).steps
    assert ["systemctl", "restart", "baremetal-kmod-agent.timer"] in machine.commands
    for asked in (agent(), agent("keep")):
        assert not rig.succeed(rig.nic("v1"), agent=asked).changed
        assert rig.link.calls == ["inspect"]


def test_a_new_interval_or_a_lost_unit_is_put_right_without_a_reload(rig, machine):
    rig.succeed(rig.nic("v1"), agent=agent())
    assert rig.succeed(rig.nic("v1"), agent=agent(agent_interval=60)).changed
    machine.at(TIMER).unlink()
    assert rig.succeed(rig.nic("v1")).steps == ("renew the node agent's units",)
    assert "OnUnitInactiveSec=60\n" in machine.at(TIMER).read_text()
    assert rig.kernel_commands() == []


@pytest.mark.parametrize("persistent", [True, False])
def test_turning_it_off_leaves_no_trace(rig, machine, persistent):
    nic = rig.nic("v1", persistent=persistent)
    rig.succeed(nic)
    before = machine.files()
    rig.succeed(nic, agent=agent())
    assert rig.succeed(nic, agent=agent("absent")).steps == ("turn the node agent off",)
    assert machine.files() == before


def test_it_goes_with_the_last_driver_even_if_still_asked_for(rig, machine):
    before = machine.files()
    rig.succeed(rig.nic("v1"), agent=agent())
    rig.succeed(rig.nic("v1"), agent=agent(), state="absent")
    assert machine.files() == before
    assert not rig.succeed(rig.nic("v1"), agent=agent(), state="absent").changed
    assert tick(machine) == (0, "")


def test_a_timer_that_does_not_start_fails_the_run_and_is_tried_again(rig, machine):
    machine.programs["systemctl"] = lambda *_: Result(1, "Failed to connect to bus")
    assert "Failed to connect to bus" in rig.apply(rig.nic("v1"), agent=agent()).message
    add_systemctl(machine)
    assert rig.succeed(rig.nic("v1"), agent=agent()).steps == ("renew the node agent's units",)


def test_the_installed_copy_loads_a_driver_that_someone_unloaded(rig, machine):
    rig.succeed(rig.nic("v1", parameters=["val=3"]), agent=agent())
    before = machine.running()
    machine.run(["rmmod", "lab_nic"])
    command = [sys.executable, "-I", "-S", machine.at("/var/lib/baremetal-kmod/runtime.zip"), "agent"]
    said = subprocess.run(command, env={"BAREMETAL_KMOD_ROOT": machine.root}, capture_output=True, text=True)
    assert (said.returncode, said.stderr) == (0, "")
    assert machine.running() == before
    assert tick(machine) == (0, "")


def test_a_changed_parameter_is_repaired_only_while_nothing_uses_the_driver(rig, machine):
    nic = rig.nic("v1", parameters=["val=3"], pre_unload=[{"command": ["systemctl", "stop", "user"]}])
    rig.succeed(nic, agent=agent())
    machine.write(VAL, "9\n")
    machine.use("lab_nic")
    status, said = tick(machine)
    assert status == 1 and "lab_nic is held by 1 other user" in said
    assert machine.commands == []
    machine.use("lab_nic", 0)
    assert tick(machine)[0] == 0
    assert machine.at(VAL).read_text() == "3\n"


def test_a_swap_that_failed_is_not_repeated(rig, machine):
    rig.succeed(rig.nic("v1", parameters=["val=3"]), agent=agent())
    machine.write(VAL, "9\n")
    machine.programs["rmmod"] = lambda *_: Result(1, "rmmod: ERROR: Device or resource busy")
    assert tick(machine)[0] == 1
    assert "has failed before" in tick(machine)[1]
    assert machine.commands == []


def test_without_repair_it_only_shuts_the_gate(rig, machine):
    rig.succeed(rig.nic("v1"), agent=agent(agent_repair=False))
    machine.run(["rmmod", "lab_nic"])
    assert tick(machine) == (0, "")
    assert "lab_nic" not in machine.modules
    assert not machine.at(GATE).exists()


def test_a_paused_host_is_not_repaired_until_a_run_finds_it_unpaused(rig, machine):
    rig.succeed(rig.nic("v1"), agent=agent())
    assert rig.succeed(rig.nic("v2"), paused=True).steps == ("pause the node agent's repairs",)
    assert not rig.succeed(rig.nic("v2"), paused=True).changed
    machine.run(["rmmod", "lab_nic"])
    tick(machine)
    assert "lab_nic" not in machine.modules
    rig.succeed(rig.nic("v1"))
    machine.run(["rmmod", "lab_nic"])
    tick(machine)
    assert "lab_nic" in machine.modules


def test_a_paused_driver_is_not_repaired_and_its_neighbour_is(rig, machine):
    solo = rig.driver("lab_solo", "v1")
    rig.succeed(rig.nic("v1"), solo, agent=agent())
    rig.succeed(rig.nic("v1", paused=True), solo)
    for name in ("lab_nic", "lab_solo"):
        machine.run(["rmmod", name])
    tick(machine)
    assert {"lab_nic", "lab_solo"} & set(machine.modules) == {"lab_solo"}


def test_a_bad_kubeconfig_is_reported_and_stops_no_repair(rig, machine):
    rig.succeed(rig.nic("v1"), agent=agent(agent_kubeconfig="/etc/edge.conf"))
    machine.run(["rmmod", "lab_nic"])
    status, said = tick(machine)
    assert status == 1 and "/etc/edge.conf: No such file" in said
    assert "lab_nic" in machine.modules


@pytest.mark.parametrize(("option", "value"), [("agent_interval", 0), ("agent_kubeconfig", "~/config")])
def test_a_bad_option_is_named(option, value):
    with pytest.raises(KmodError, match=f"^{option}: "):
        agent(**{option: value})

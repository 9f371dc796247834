"""What the user's commands, and the kernel, print."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._agent import describe_node
from ansible_collections.baremetal.kmod.plugins.module_utils._commands.converge import Request, converge
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import run_process
from ansible_collections.baremetal.kmod.plugins.module_utils._plan.goals import DesiredDriver
from ansible_collections.baremetal.kmod.plugins.module_utils._store import store

from tests.support.machine import KERNEL


def test_a_daemon_that_a_command_started_lives_on_and_its_output_is_not_kept(tmp_path):
    done = tmp_path / "done"
    daemon = f"sleep 0.2; head -c 20000000 /dev/zero && touch {done}; exec sleep 60"
    pid = int(run_process(["sh", "-c", f"sh -c '{daemon}' & echo $!"], 10).output.strip("\0"))
    try:
        for _ in range(600):
            if not done.exists():
                time.sleep(0.1)
        assert done.exists() and Path(f"/proc/{pid}/fd/1").stat().st_size == 0
    finally:
        os.kill(pid, signal.SIGKILL)


def test_of_a_flood_of_output_only_the_end_is_kept():
    code, output = run_process(["sh", "-c", "head -c 20000000 /dev/zero; echo last; exit 3"], 60)
    assert (code, output[-5:], len(output)) == (3, "last\n", 1 << 22)


def test_a_command_that_never_stops_printing_is_ended():
    assert run_process(["yes"], 0.2).code is None


def test_control_characters_do_not_reach_the_terminal(rig):
    command = ["sh", "-c", r"printf '\033[31mred\033[0m \033]0;title\007 \033[2J \302\233 é'; exit 1"]
    message = rig.apply(rig.nic("v1", health_check={"command": command, "timeout": 1})).message
    assert message.endswith(r"sh: red \x1b]0;title\x07 \x1b[2J \x9b é")


@pytest.fixture
def with_secrets(rig, machine):
    """Asks the node for the running build with other parameters, of which `msg` and `secret` are secret."""
    rig.succeed(rig.nic("v1", parameters=["msg=older-hunter2"]))
    build = store.load_state(machine.node())[0].records["default/lab_nic"].current[KERNEL]

    def change(*parameters):
        wanted = replace(build, settings=replace(build.settings, parameters=parameters), secrets=("msg", "secret"))
        return converge(machine.node(), Request((DesiredDriver("default/lab_nic", builds={KERNEL: wanted}),)))

    return change


def test_a_secret_parameter_reaches_the_kernel_but_no_plan_log_or_summary(machine, with_secrets):
    steps = with_secrets("val=3", 'msg="hunter2 too"').steps()
    said = f"{steps} {machine.boot()} {describe_node(machine.node(), [])}"
    assert machine.running()["lab_nic"][1]["msg"] == "hunter2 too"
    assert "hunter2" not in said and said.count("val=3 msg=********") == 2


def test_a_secret_that_the_kernel_quotes_is_hidden(with_secrets):
    (error,) = with_secrets("secret=bad-hunter2").errors()
    assert "`********' invalid for parameter `secret'" in error

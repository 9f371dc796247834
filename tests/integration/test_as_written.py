"""What only a playbook shows of how values were written: numbers, secrets, aliases and misspelt names."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.machine import KERNEL
from tests.support.rig import Rig
from tests.support.typed import BOMB, SECRET, check_values_as_written, entry, inline, run

PROGRAMS = Path(sys.executable).parent


def test_numbers_stay_as_typed_and_secrets_stay_hidden_wherever_they_are_given(tmp_path):
    check_values_as_written(PROGRAMS, tmp_path)


def test_a_task_of_ones_own_keeps_its_numbers_and_its_secrets(tmp_path):
    rig = Rig(tmp_path)
    rig.tree("v1")
    play = f"""
- hosts: all
  gather_facts: false
  vars: {{pin: {inline(SECRET)}}}
  tasks:
    - baremetal.kmod.kmod:
        node_labels: {{rev: 1.10}}
        drivers:
          - {{name: lab_solo, path: trees/v1, selector: {{rev: "1.10"}}, parameters: {{a: 0012, b: "x{{{{ pin }}}}"}}}}
"""
    files = {"play.yml": play, "hosts.json": json.dumps({"all": {"hosts": {"a": rig.machine.host_variables()}}})}
    code, output = run(PROGRAMS, tmp_path, files, "play.yml", "-ihosts.json", "--check", "--diff", "-vvv")
    assert (code, "a=0012 b=********" in output, SECRET in output) == (0, True, False), output


@pytest.mark.parametrize("name", ["validate", "apply", "rollout", "build", "bundle", "preflight", "accelerators"])
def test_every_playbook_refuses_an_alias_bomb(tmp_path, name):
    bomb = BOMB + "kernel_modules_manifests: *a6\nkernel_modules_bundle: out.tar\nansible_connection: local\n"
    host = json.dumps({"all": {"hosts": {"a": Rig(tmp_path).machine.host_variables()}}})
    files = {"vars.yml": bomb, "hosts.json": host}
    code, output = run(PROGRAMS, tmp_path, files, f"baremetal.kmod.{name}", "-ihosts.json", "-e@vars.yml")
    assert code != 0 and "kernel_modules_manifests: has more than 250000 values" in " ".join(output.split()), output


def test_a_bundle_holds_no_secret_and_the_site_gives_it(tmp_path):
    rig = Rig(tmp_path)
    rig.tree("v1")
    files = {
        "vars.yml": entry(f"parameters: {{msg: {inline(SECRET)}, val: 2}}") + f"kernel_modules_kernels: [{KERNEL}]",
        "site.yml": f"kernel_modules_overrides: {{lab_solo: {{secret_parameters: {{msg: {SECRET}}}}}}}",
        "hosts.json": json.dumps({"all": {"hosts": {"a": rig.machine.host_variables()}}}),
    }
    bundle = "-ekernel_modules_bundle=out.tar"
    code, output = run(PROGRAMS, tmp_path, files, "baremetal.kmod.bundle", "-e@vars.yml", bundle)
    assert (code, SECRET.encode() in (tmp_path / "out.tar").read_bytes()) == (0, False), output
    assert "leaves out the secret parameter msg" in " ".join(output.split())
    code, output = run(PROGRAMS, tmp_path, {}, "baremetal.kmod.apply", "-ihosts.json", "-e@site.yml", bundle, "--diff")
    assert (code, "msg=******** val=2" in output, SECRET in output) == (0, True, False), output
    assert rig.succeed(rig.driver("lab_solo", "v1", parameters={"msg": SECRET, "val": 2})).drivers[0].reloaded is False

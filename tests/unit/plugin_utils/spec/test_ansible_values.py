"""Against Ansible's own loader and programs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ansible.errors import AnsibleFilterError
from ansible.parsing.dataloader import DataLoader
from ansible_collections.baremetal.kmod.plugins.filter.kernel_mapping import kernel_mapping
from ansible_collections.baremetal.kmod.plugins.filter.kernel_variables import kernel_variables
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.sources import locator
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.plain import plain
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec import load

from .inputs import IMAGE, KERNEL, MANIFEST, module, refusal

PLAYBOOK = """\
- hosts: localhost
  gather_facts: false
  vars:
    entry:
      name: nic
      image: "{{ 'example.com' }}/nic:${KERNEL_FULL_VERSION}"
      replaces: [!unsafe old-nic]
      parameters:
        key: !vault |
VAULTED
    found: "{{ entry | baremetal.kmod.kernel_mapping('6.1.21-v8+') }}"
  tasks:
    - ansible.builtin.assert:
        that:
          - found.image == 'example.com/nic:6.1.21-v8'
          - found.replaces == ['old_nic'] and found.parameters == ['key=hunter2']
          - (lookup('file', 'm.yaml') | baremetal.kmod.kernel_mapping('6.1.0')).image == 'example.com/nic:1'
          - ('6.1.21-v8+' | baremetal.kmod.kernel_variables).KERNEL_Z == '21'
"""


def ansible(program, *arguments, folder, text=""):
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load_vars(tmp_path, text):
    (tmp_path / "vars.yml").write_text(text)
    raw = DataLoader().load_from_file(str(tmp_path / "vars.yml"))["kernel_modules_list"]
    return load(None, plain(raw), None, [], locate=locator(raw))


def test_tagged_values_become_exactly_the_built_in_types():
    found = plain(DataLoader().load("a: [text, 1, 1.5, true, null, !unsafe b, 2024-01-02]"))
    names = [type(value).__name__ for value in (found, next(iter(found)), found["a"], *found["a"])]
    assert names == ["dict", "str", "list", "str", "int", "float", "bool", "NoneType", "str", "date"]


def test_a_native_problem_has_the_line_of_the_vars_file(tmp_path):
    found = refusal(load_vars, tmp_path, "kernel_modules_list:\n  - name: a\n  - name: b\n    version: 1.10\n")
    assert found.startswith(f"{tmp_path}/vars.yml:4: kernel_modules_list[1].version: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  - name: a\n    replaces: [b]\n    replaces: [c]\n", ":4: replaces: duplicate key, first given on line 3"),
        ("  - name: a\n    parameters: {b: 1, b: 2}\n", ":3: b: duplicate key"),
        ("  - name: a\nkernel_modules_list:\n  - name: b\n", ":3: kernel_modules_list: duplicate key"),
    ],
)
def test_a_key_that_ansible_dropped_is_caught(tmp_path, text, message):
    assert message in refusal(load_vars, tmp_path, "kernel_modules_list:\n" + text)


def test_a_duplicate_in_another_variable_is_not_ours_to_refuse(tmp_path):
    spec = load_vars(tmp_path, "other:\n  name: a\n  name: b\nkernel_modules_list:\n  - name: a\n")
    assert [driver.name for driver in spec.drivers] == ["a"]


def test_the_mapping_filter_takes_either_form_and_gives_none_without_a_mapping():
    entry = {"name": "nic", "image": IMAGE}
    assert kernel_mapping(module(), KERNEL) == kernel_mapping(entry, KERNEL) == kernel_mapping(MANIFEST, KERNEL)
    assert kernel_mapping(module(mapping={"regexp": "el9"}), KERNEL) is None
    assert kernel_mapping({"name": "nic", "path": "b/$KERNEL_X"}, KERNEL + "\n")["path"] == "b/6"


def test_the_filters_fail_with_the_cause():
    with pytest.raises(AnsibleFilterError, match="has no tag or digest"):
        kernel_mapping({"name": "nic", "image": "nic"}, KERNEL)
    with pytest.raises(AnsibleFilterError, match="is not a kernel release"):
        kernel_variables(6.1)


def test_the_filters_work_in_a_playbook_on_lazy_unsafe_and_vaulted_values(tmp_path):
    (tmp_path / "password").write_text("password")
    (tmp_path / "m.yaml").write_text(MANIFEST)
    vault = "--vault-password-file=password"
    vaulted = ansible("ansible-vault", "encrypt", vault, folder=tmp_path, text="hunter2").splitlines()
    (tmp_path / "play.yml").write_text(PLAYBOOK.replace("VAULTED", "\n".join(" " * 10 + line for line in vaulted)))
    assert "ok=1" in ansible("ansible-playbook", vault, "play.yml", folder=tmp_path)


def test_ansible_doc_describes_every_key_of_a_mapping(tmp_path):
    names = ["baremetal.kmod.kernel_mapping", "baremetal.kmod.kernel_variables"]
    pages = json.loads(ansible("ansible-doc", "--json", "-t", "filter", *names, folder=tmp_path))
    assert list(pages) == names
    assert set(pages[names[0]]["return"]["_value"]["contains"]) == set(kernel_mapping(module(), KERNEL))

"""One run of `apply` over hosts whose variables are each given in another way, for any release of Ansible."""

import json
import subprocess

from ansible.parsing.vault import VaultLib, VaultSecret

from tests.lab import playbook
from tests.support.rig import Rig

SECRET, SECRET_NUMBER = "hunter2", "7654321"
# In place of ssh: the connection plugin is the real one, and the command runs here.
SSH = '#!/bin/sh\nfor command; do :; done\nexec sh -c "$command"\n'
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 7)
)


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"password")).decode()


def inline(text):
    return "!vault " + json.dumps(encrypted(text))


def entry(fields):
    return f"kernel_modules_list:\n- {{name: lab_solo, path: trees/v1, {fields}}}\n"


def run(programs, folder, files, *words, env=None):
    """The exit code of ansible-playbook, and all that it printed."""
    for name, text in {**files, "password": "password"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    ended = subprocess.run(
        [programs / "ansible-playbook", "--vault-password-file=password", *words],
        cwd=folder,
        env={**playbook.environment(folder / "home"), **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    return ended.returncode, ended.stdout


def check_values_as_written(programs, folder, env=None):
    rig = Rig(folder)
    rig.succeed(rig.driver("lab_solo", "v1", parameters={"val": 1}), rig.nic("v1", parameters={"msg": SECRET}))
    selects = entry("selector: {rev: '1.10'}, parameters: {val: 2}")
    masked = "pin=******** val=2"
    # By host: its variables, and the end of its plan or a part of its error.
    cases = {
        "numbers": (entry("parameters: {a: 0012, b: 0000, c: 0x8086, d: 0}"), "a=0012 b=0000 c=0x8086 d=0"),
        "named": ("serial: 0012\n" + entry("parameters: {a: '{{ serial }}'}"), "a=0012"),
        "label": (selects + "kernel_modules_node_labels: {rev: 1.10}", "val=2"),
        "ini": (selects, "val=2"),
        "extra": (selects + "kernel_modules_node_labels: '{{ extra_labels }}'", "val=2"),
        "inserted": ("rev: 1.10\n" + entry("version: 'v{{ rev }}'"), "rev: YAML reads it as a number"),
        "by_host": (
            selects + "revs: {by_host: 1.10}\nkernel_modules_node_labels: {rev: 'r{{ revs[inventory_hostname] }}'}",
            "by_host: YAML reads it as a number",
        ),
        "flow_item": ("revs: [2, 1.10]\n" + entry("version: 'v{{ revs[1] }}'"), "revs: YAML reads it as a number"),
        "block_item": ("revs:\n- 2\n- 1.10\n" + entry("version: 'v{{ revs[1] }}'"), "revs: YAML reads it as a number"),
        "inline": (entry(f"parameters: {{pin: {inline(SECRET)}, val: 2}}"), masked),
        "template": (f"pin: {inline(SECRET)}\n" + entry("parameters: ['pin={{ pin }}', val=2]"), masked),
        "file": (entry("parameters: {pin: '{{ vault_pin }}', val: 2}"), masked),
        "json": (entry("parameters: {pin: '{{ json_pin }}', val: 2}"), masked),
        "joined": (
            "first: {a: 0012}\n" + entry("parameters: '{{ first | combine({\"pin\": vault_pin}) }}'"),
            "a=0012 pin=********",
        ),
        "bomb": (BOMB + "kernel_modules_overrides: {x: *a6}", "kernel_modules_overrides: has more than 250000"),
    }
    (folder / "ssh").write_text(SSH)
    (folder / "ssh").chmod(0o755)
    connection = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_ssh_executable": f"{folder}/ssh"}
    files = {
        **{f"host_vars/{host}.yml": text for host, (text, __) in cases.items()},
        "hosts": "\n".join([*cases, """ini kernel_modules_node_labels="{'rev': 1.10}" """]),
        "group_vars/all/node.json": json.dumps(rig.machine.host_variables() | connection),
        "group_vars/all/vault.yml": encrypted(f"vault_pin: {SECRET_NUMBER}"),
        "group_vars/all/vault.json": encrypted(json.dumps({"json_pin": SECRET})),
    }
    extra = '{"extra_labels": {"rev": 1.10}, "kernel_modules_report": "report.json", "kernel_modules_activiate": "x"}'
    words = ("baremetal.kmod.apply", "-ihosts", "--check", "--diff", "-vvv", "-e", extra)
    __, output = run(programs, folder, files, *words, env=env)

    report = (folder / "report.json").read_text()
    nodes = {node["host"]: node for node in json.loads(report)["nodes"]}
    told = {host: node["message"] + "\n".join(node["steps"]) for host, node in nodes.items()}
    assert {host: told[host] for host, (__, expected) in cases.items() if expected not in told[host]} == {}
    assert [line[:300] for line in (output + report).splitlines() if SECRET in line or SECRET_NUMBER in line] == []
    assert " ".join(output.split()).count("did you mean kernel_modules_activate?") == 1

"""The runtime: the zip of the node's code that the boot units run."""

import ast
import importlib.util
import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils import _agent
from ansible_collections.baremetal.kmod.plugins.module_utils._agent import Call
from ansible_collections.baremetal.kmod.plugins.module_utils._codec import dumps
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import ROOT_VARIABLE
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout
from ansible_collections.baremetal.kmod.plugins.module_utils._systemd import runtime

from tests.support.rig import Rig

TOP = Path(_agent.__file__).parent
EXECUTION = """
import sys
sys.path.insert(0, sys.argv[1])
from module_utils._entry import respond
print(respond(sys.argv[2], False)["answer"])
"""
BOOT = """
import runpy, sys
sys.addaudithook(lambda event, given: event == "compile" and print("compiled", given[1]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.succeed(rig.nic("v1"))
    return rig


def python(rig, *arguments):
    command = [sys.executable, "-I", "-S", *arguments]
    return subprocess.check_output(command, env={ROOT_VARIABLE: str(rig.machine.root)}, text=True)


def execute(rig, operation="inspect"):
    """The node's answer, with its code imported from a zip of sources, as under Ansible."""
    shipped = rig.machine.root.with_name("shipped.zip")
    with zipfile.ZipFile(shipped, "w") as zipped:
        zipped.writestr("module_utils/__init__.py", "")
        for file in TOP.rglob("*.py"):
            zipped.write(file, file.relative_to(TOP.parent))
    return json.loads(python(rig, "-c", EXECUTION, shipped, dumps(Call(operation))))


def rewrite_bytecode(rig, change):
    path = rig.machine.at(layout.RUNTIME)
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, change(content) if content.startswith(importlib.util.MAGIC_NUMBER) else content)


def test_code_in_a_zip_accepts_the_runtime_that_code_in_a_folder_installed(rig):
    assert execute(rig)["observed"]["boot_unit_whole"] is True


def test_a_damaged_runtime_is_renewed_and_a_boot_then_compiles_none_of_its_files(rig):
    path = rig.machine.at(layout.RUNTIME)
    path.write_bytes(path.read_bytes().replace(b"boot_unit_whole", b"boot_unit_whale"))
    assert execute(rig)["observed"]["boot_unit_whole"] is False
    assert execute(rig, "converge")["report"]["maintenance"] == ["renew the boot units"]
    assert rig.link.call(Call("inspect"))["observed"]["boot_unit_whole"] is True
    rig.machine.power_on()
    assert not re.findall(r"compiled .*runtime\.zip.*", python(rig, "-c", BOOT, path, "boot"))
    assert rig.machine.running()["lab_nic"][2] == ["v1"]


def test_the_bytecode_of_another_release_is_not_run(rig):
    rewrite_bytecode(rig, lambda pyc: pyc[:8] + bytes(8) + pyc[16:].replace(b"osrelease", b"hostname_"))
    assert execute(rig)["observed"]["kernel"] == rig.machine.kernel


def test_the_node_boots_after_its_python_was_upgraded(rig):
    rewrite_bytecode(rig, lambda pyc: b"\1\1\r\n" + pyc[4:16] + b"not for this Python")
    rig.machine.power_on()
    assert re.findall(r"compiled .*runtime\.zip.*", python(rig, "-c", BOOT, rig.machine.at(layout.RUNTIME), "boot"))
    assert rig.machine.running()["lab_nic"][2] == ["v1"]
    assert "renew the boot units" in rig.succeed(rig.nic("v1")).steps


def test_every_load_of_a_swap_gets_its_receipt(rig):
    rig.succeed(rig.nic("v2"))
    observed = rig.link.call(Call("inspect"))["observed"]
    for name in ("lab_core", "lab_nic"):
        assert observed["receipts"][name]["spec"]["build_id"] == rig.machine.running()[name][0]


def test_every_module_can_install_the_same_runtime():
    """Ansible ships only what a module imports, and every module that changes a node imports `_agent.py`."""
    reached = set()
    waiting = [TOP / "_agent.py"]
    for file in waiting:  # it grows as we go
        if file.is_file() and file not in reached:
            reached.add(file)
            for one in ast.walk(ast.parse(file.read_text())):
                if isinstance(one, ast.ImportFrom) and one.level:
                    base = file.parents[one.level - 1].joinpath(*(one.module or "").split("."))
                    waiting += [Path(f"{base}.py"), *(base / f"{alias.name}.py" for alias in one.names)]
    with zipfile.ZipFile(io.BytesIO(runtime.archive())) as zipped:
        installed = {TOP / name.partition("/")[2] for name in zipped.namelist() if re.search(r"[^_]\.py$", name)}
    assert installed and installed <= reached

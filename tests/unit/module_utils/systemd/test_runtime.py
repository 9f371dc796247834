"""The installed runtime as a cache of bytecode, with the code sent as `kmod_agent` sends it."""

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
from ansible_collections.baremetal.kmod.plugins.module_utils import _bytecode
from ansible_collections.baremetal.kmod.plugins.module_utils._agent import Call
from ansible_collections.baremetal.kmod.plugins.module_utils._codec import dumps
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout
from ansible_collections.baremetal.kmod.plugins.module_utils._systemd import runtime

from tests.support.rig import Rig

EXECUTION = """
import importlib, json, sys
from module_utils import _bytecode
compiled = []
sys.addaudithook(lambda event, given: event == "compile" and compiled.append(str(given[1])))
code, call = json.load(sys.stdin)
_bytecode.unpack(code)
result = importlib.import_module("module_utils._entry").respond(call, False)
print(json.dumps([[name for name in compiled if name.startswith("baremetal_kmod")], json.loads(result["answer"])]))
"""


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.succeed(rig.nic("v1"))
    return rig


def execute(rig, operation="inspect"):
    """The files that had to be compiled, and the answer."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", EXECUTION],
        input=json.dumps([_bytecode.packed(), dumps(Call(operation))]),
        cwd=Path(_bytecode.__file__).parents[1],
        env={_bytecode.ROOT_VARIABLE: str(rig.machine.root)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def rewrite_bytecode(rig, change):
    path = rig.machine.at(layout.RUNTIME)
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, change(content) if content.startswith(importlib.util.MAGIC_NUMBER) else content)


def test_a_damaged_runtime_is_not_run_and_once_renewed_nothing_is_compiled(rig):
    path = rig.machine.at(layout.RUNTIME)
    path.write_bytes(path.read_bytes().replace(b"boot_unit_whole", b"boot_unit_whale"))
    compiled, answer = execute(rig)
    assert "baremetal_kmod/_observe/observed.py" in compiled and answer["observed"]["boot_unit_whole"] is False
    assert execute(rig, "converge")[1]["report"]["maintenance"] == ["renew the boot units"]
    compiled, answer = execute(rig)
    assert (compiled, answer["observed"]["boot_unit_whole"]) == ([], True)


def test_the_bytecode_of_another_release_is_not_run(rig):
    rewrite_bytecode(rig, lambda pyc: pyc[:8] + bytes(8) + pyc[16:].replace(b"osrelease", b"hostname_"))
    assert execute(rig)[1]["observed"]["kernel"] == rig.machine.kernel


def test_the_node_boots_after_its_python_was_upgraded(rig):
    rewrite_bytecode(rig, lambda pyc: b"\1\1\r\n" + pyc[4:16] + b"not for this Python")
    rig.machine.power_on()
    command = [sys.executable, "-I", "-S", rig.machine.at(layout.RUNTIME), "boot"]
    subprocess.run(command, env={_bytecode.ROOT_VARIABLE: str(rig.machine.root)}, check=True)
    assert rig.machine.running()["lab_nic"][2] == ["v1"]
    assert "renew the boot units" in rig.succeed(rig.nic("v1")).steps


def test_every_load_of_a_swap_gets_its_receipt(rig):
    rig.succeed(rig.nic("v2"))
    observed = rig.link.call(Call("inspect"))["observed"]
    for name in ("lab_core", "lab_nic"):
        assert observed["receipts"][name]["spec"]["build_id"] == rig.machine.running()[name][0]


def test_every_module_can_install_the_same_runtime():
    """`kmod_agent` is sent all files, and the other modules only what `_agent.py` imports."""
    top, reached = Path(_bytecode.__file__).parent, set()
    waiting = [top / "_agent.py"]
    for file in waiting:  # it grows as we go
        if file.is_file() and file not in reached:
            reached.add(file)
            for one in ast.walk(ast.parse(file.read_text())):
                if isinstance(one, ast.ImportFrom) and one.level:
                    base = file.parents[one.level - 1].joinpath(*(one.module or "").split("."))
                    waiting += [Path(f"{base}.py"), *(base / f"{alias.name}.py" for alias in one.names)]
    with zipfile.ZipFile(io.BytesIO(runtime.archive())) as zipped:
        installed = {top / name.partition("/")[2] for name in zipped.namelist() if re.search(r"[^_]\.py$", name)}
    assert installed and installed <= reached


def test_bytecode_is_looked_for_where_the_runtime_is_installed():
    assert _bytecode.RUNTIME == layout.RUNTIME


def test_the_runtime_leaves_the_real_inspect_to_all_who_ask_for_it():
    script = """
from module_utils import _bytecode
_bytecode.start_runtime(lambda name: open("/nonexistent"))
import dataclasses, inspect
print(inspect.signature(lambda one: 0), dataclasses.inspect.unwrap is inspect.unwrap)
"""
    said = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=Path(_bytecode.__file__).parents[1])
    assert said == b"(one) True\n"

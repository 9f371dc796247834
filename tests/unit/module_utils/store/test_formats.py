"""What a release has stored opens in every later one. The files in formats/ are never edited or made again.

Format 1 is a node that displaced the in-tree lab_nic and lab_rdma and overwrote firmware, went from v1 to v2, and
lost its power in the health check of an upgrade to v3. Only the journal of that is kept.
"""

import hashlib
import shutil
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout

from tests.support.kofiles import build_id

FORMATS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_node_recovers_boots_goes_back_and_is_removed(rig, machine, stored):
    for build in ("v1", "v2"):
        for file in filter(Path.is_file, rig.tree(build).rglob("*")):
            machine.write(layout.object_path(hashlib.sha256(file.read_bytes()).hexdigest()), file.read_bytes())
    machine.write(layout.object_path(hashlib.sha256(b"stock").hexdigest()), "stock")
    for name, text in {"nic.bin": "v2", "more/v2.bin": "only in v2"}.items():
        machine.write(f"/usr/lib/firmware/lab/{name}", text)
    shutil.copytree(stored, machine.at(layout.STORE), dirs_exist_ok=True)
    shutil.copy(stored / "state.json", machine.at(layout.STATE_COPIES[1]))

    assert "undo the interrupted change to lab_nic" in rig.succeed().steps
    machine.boot()
    assert machine.running()["lab_nic"] == (
        build_id("lab_nic", build="v2"),
        {"val": "2", "msg": "0", "secret": "0"},
        ["v2"],
    )
    state = machine.at(layout.STATE_COPIES[0]).read_bytes()
    assert state == (stored / "state.json").read_bytes(), "a boot saw a difference: have the effects changed?"
    assert rig.succeed({"name": "lab_nic"}, state="previous").drivers[0].running.version == "v1"
    rig.succeed({"name": "lab_nic"}, state="absent")
    assert machine.at("/lib/firmware/lab/nic.bin").read_text() == "stock"
    assert machine.running()["lab_nic"][0] == build_id("lab_nic", build="in-tree") and "lab_rdma" in machine.modules

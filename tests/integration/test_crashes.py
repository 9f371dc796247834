"""Whatever fails and whenever the run dies, the node ends in the whole old state or the whole new one."""

import itertools
import os
import shutil
import tempfile

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._commands import maintenance
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.support.faults import Fault
from tests.support.kofiles import build_id
from tests.support.rig import Rig

OURS = ("var/lib/baremetal-kmod", "etc/systemd")
IN_TREE = ["lab_rdma"]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def prepared(folder):
    rig = Rig(folder)
    rig.machine.write("/lib/firmware/lab/nic.bin", "stock")
    rig.machine.run(["modprobe", "lab_rdma"])
    return rig


def change(rig, build):
    """None removes the driver."""
    if build is None:
        return rig.apply({"name": "lab_nic"}, state="absent")
    return rig.apply(rig.nic(build, parameters=[f"val={build[-1]}"], replaces=IN_TREE))


def whole_state(rig):
    """The build that the kernel, the firmware and the record all show, or None for the stock machine."""
    running, files = rig.machine.running(), rig.machine.files(skip=OURS)
    firmware = {path.removeprefix("usr/lib/firmware/"): one[1] for path, one in files.items() if "firmware/" in path}
    drivers = rig.apply(state="query").drivers
    build = firmware["lab/nic.bin"].decode()
    if build == "stock":
        assert firmware == {"lab": None, "lab/nic.bin": b"stock"}
        running.pop("uio", None)  # a dependency that will not unload is left, by design
        assert {name: one[0] for name, one in running.items()} == {
            name: build_id(name, build="in-tree") for name in ("mdio", "lab_nic", "lab_rdma")
        }
        assert drivers == ()
        return None
    assert set(firmware) == {"lab", "lab/nic.bin", "lab/more", f"lab/more/{build}.bin"}
    assert set(running) - {"mdio"} == {"lab_core", "uio", "lab_nic"}
    assert running["lab_core"][0] == build_id("lab_core", build=build)
    assert running["lab_nic"] == (
        build_id("lab_nic", build=build),
        {"val": build[-1], "msg": "0", "secret": "0"},
        [build],
    )
    assert [(one.wanted.version, one.ready) for one in drivers] == [(build, True)]
    return build


def recover(rig, how):
    if how == "boot":
        rig.machine.boot(coldplug=IN_TREE)
    else:
        assert not rig.apply().failed


CHANGES = {"install": (None, "v1"), "upgrade": ("v1", "v2"), "removal": ("v1", None)}


@pytest.mark.parametrize(("kind", "recovery"), [("error", "run"), ("kill", "run"), ("kill", "boot")])
@pytest.mark.parametrize(("old", "new"), CHANGES.values(), ids=CHANGES)
def test_a_fault_at_any_point_leaves_a_whole_state(tmp_path, old, new, kind, recovery):
    rig, ends = prepared(tmp_path), set()
    stock = rig.machine.files()
    for point in itertools.count():
        assert not change(rig, old).failed
        fault, outcome = Fault(kind, point), None
        with fault.armed(rig):
            outcome = change(rig, new)
        if not fault.fired:
            break
        recover(rig, recovery)
        ends.add(end := whole_state(rig))
        assert end == (old if outcome.failed else new) if outcome else end in (old, new), point
    assert ends == {old, new} and point > 30
    change(rig, None)
    assert rig.machine.files() == stock


def test_a_kill_during_recovery_is_recovered_from_too(tmp_path):
    rig = prepared(tmp_path)
    for point in itertools.count():
        change(rig, "v1")
        rig.machine.programs["health"] = lambda: (_ for _ in ()).throw(KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            rig.apply(rig.nic("v2", replaces=IN_TREE, health_check=["health"]))
        fault = Fault("kill", point)
        with fault.armed(rig):
            rig.apply()
        maintenance.recover(rig.machine.node())
        assert whole_state(rig) == "v1", point
        if not fault.fired:
            break


class Life(RuleBasedStateMachine):
    builds = st.sampled_from([None, "v1", "v2", "v3", "fails"])

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.rig = prepared(self.folder)
        self.stock = self.rig.machine.files()
        self.allowed = {None}
        self.settled = True

    @rule(build=builds)
    def apply(self, build):
        assert change(self.rig, build).failed == (build == "fails")
        self.allowed, self.settled = self.allowed if build == "fails" else {build}, True

    @rule(build=builds, kind=st.sampled_from(["error", "kill"]), point=st.integers(0, 130))
    def apply_with_a_fault(self, build, kind, point):
        with Fault(kind, point).armed(self.rig):
            change(self.rig, build)
        self.allowed, self.settled = self.allowed | {build}, False

    @rule(how=st.sampled_from(["run", "boot"]))
    def recover(self, how):
        recover(self.rig, how)
        self.settled = True

    @invariant()
    def is_whole(self):
        if self.settled:
            found = whole_state(self.rig)
            assert found in self.allowed - {"fails"}
            self.allowed = {found}

    def teardown(self):
        change(self.rig, None)
        files = self.rig.machine.files()
        shutil.rmtree(self.folder)
        assert files == self.stock


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=25, stateful_step_count=10, phases=[Phase.generate])

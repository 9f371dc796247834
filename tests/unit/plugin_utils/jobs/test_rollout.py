"""A rollout with no cluster, and what pauses or holds a node."""

from typing import get_args

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.link import UnreachableError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout import scheduler
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.policy import RolloutPolicy
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.outcome import Phase
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fleet_rig import PHASES, FleetRig, results

HOLD = "kmm.node.kubernetes.io/version-module.default.lab_nic"


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_QUEUE_PACE", 0.01)
    fleet = FleetRig(tmp_path)
    fleet.install(fleet.nic("v1"))
    return fleet


def changing(fleet):
    return [[host for host, result in view.items() if result == "changing"] for view in fleet.views]


def test_the_canary_is_a_node_that_really_changes_and_goes_alone(fleet):
    fleet.install(fleet.nic("v2", version="renamed"), on="a")
    outcomes = fleet.roll(fleet.nic("v2"), max_unavailable="100%")
    assert changing(fleet)[:3] == [["b"], [], ["c"]]
    assert (results(outcomes), fleet.builds()) == (["updated"] * 3, ["v2"] * 3)
    assert results(fleet.roll(fleet.nic("v2"))) == ["unchanged"] * 3


def test_a_failed_canary_stops_the_rollout_whatever_the_failure_budget(fleet):
    outcomes = fleet.roll(fleet.nic("fails"), max_failures="3", max_unavailable="3")
    assert (results(outcomes), fleet.builds()) == (["failed", "skipped", "skipped"], ["v1"] * 3)
    assert "the canary a failed" in outcomes["c"].warnings[-1]


@pytest.mark.parametrize(("tolerated", "last"), [("0", "v1"), ("34%", "v2")])
def test_the_failure_budget_decides_whether_the_rest_go_on(fleet, tolerated, last):
    fleet.break_build("b", "v2")
    fleet.roll(fleet.nic("v2"), max_failures=tolerated)
    assert fleet.builds() == ["v2", "v1", last]


def test_rolling_back_returns_exactly_what_this_rollout_changed(fleet):
    fleet.install(fleet.driver("snd_aloop", "v1", path=None, parameters=["index=1"]))
    fleet.install(fleet.nic("v2"), on="a")
    fleet.break_build("c", "v2")
    before = [machine.running() for machine in fleet.machines.values()]
    outcomes = fleet.roll(fleet.nic("v2"), roll_back=True)
    assert results(outcomes) == ["unchanged", "rolled-back", "failed"]
    assert [machine.running() for machine in fleet.machines.values()] == before
    assert [(one.state, one.wanted.version, one.running.version) for one in outcomes["b"].drivers[:1]] == [
        ("rolled-back", "v2", "v1")
    ]
    fleet.rigs["b"].succeed(fleet.nic("v2"), state="previous")
    assert fleet.builds()[1] == "v1"


def test_rolling_back_removes_a_first_install(tmp_path):
    fleet = FleetRig(tmp_path, "ab")
    before = fleet.machines["a"].files()
    fleet.break_build("b", "v1")
    assert results(fleet.roll(fleet.nic("v1"), roll_back=True)) == ["rolled-back", "failed"]
    assert (fleet.machines["a"].modules, fleet.machines["a"].files()) == ({}, before)


def test_rolling_back_brings_a_removed_driver_back(fleet):
    fleet.machines["b"].programs["rmmod"] = lambda *_: fleet.machines["b"]._rmmod("none")
    outcomes = fleet.roll(fleet.nic("v1", state="absent"), roll_back=True)
    assert (results(outcomes), fleet.builds()) == (["rolled-back", "failed", "skipped"], ["v1"] * 3)


def test_a_node_that_is_refused_in_the_survey_stops_the_rollout_before_any_change(fleet):
    fleet.machines["c"].use("lab_nic")
    outcomes = fleet.roll(fleet.nic("v2"))
    assert (results(outcomes), fleet.builds()) == (["skipped", "skipped", "failed"], ["v1"] * 3)


def test_an_unreachable_host_counts_against_max_unavailable(fleet):
    def away(*_, **__):
        raise UnreachableError("no route")

    fleet.rigs["c"].link.call = away
    assert "used up by c (unreachable)" in fleet.roll(fleet.nic("v2"))["a"].message
    assert fleet.builds() == ["v1"] * 3
    fleet.roll(fleet.nic("v2"), max_unavailable="2")
    assert fleet.builds() == ["v2", "v2", "v1"]


def test_a_node_whose_driver_is_down_goes_first_even_from_beyond_the_forks(fleet):
    fleet.machines["c"].run(["rmmod", "lab_nic"])
    assert results(fleet.roll(fleet.nic("v2"))) == ["updated"] * 3
    assert [hosts for hosts in changing(fleet) if hosts] == [["c"], ["a"], ["b"]]


def test_recreate_reboots_each_node_once_but_never_the_controllers_own(fleet):
    options = {"controller_boot_id": fleet.machines["a"].node().boot_id}
    for _ in range(2):
        outcomes = fleet.roll(fleet.nic("v2"), strategy="recreate", options=options)
        assert ([rig.link.reboots for rig in fleet.rigs.values()], fleet.builds()) == ([0, 1, 1], ["v1", "v2", "v2"])
        assert outcomes["a"].drivers[0].state == "reboot-pending" and "not rebooted" in outcomes["a"].warnings[-1]


def test_a_paused_host_is_left_alone_and_converges_when_unpaused(rig):
    rig.succeed(rig.nic("v1"))
    for options in ({}, {"state": "absent"}, {"prune": True}):
        outcome = rig.succeed(*[rig.nic("v2")] * ("prune" not in options), paused=True, **options)
        assert ([(one.state, one.ready) for one in outcome.drivers], rig.link.calls) == (
            [("paused", True)],
            ["inspect"],
        )
    assert rig.succeed(rig.nic("v2")).drivers[0].running.version == "v2"


def test_a_paused_driver_needs_no_image_and_is_not_reloaded_for_another(rig):
    rig.succeed(rig.nic("v1"), rig.driver("lab_aux", "v1"))
    paused = {"name": "lab_aux", "path": "missing", "paused": True}
    assert [one.state for one in rig.succeed(rig.nic("v1"), paused).drivers] == ["loaded", "paused"]
    before = rig.machine.running()
    assert rig.apply(rig.nic("v2"), paused).failed and rig.machine.running() == before


def test_a_version_label_holds_a_node_until_it_names_the_new_version(rig):
    rig.succeed(rig.nic("v1"))
    (held,) = rig.succeed(rig.nic("v2"), node_labels={HOLD: "v1"}).drivers
    assert (held.state, held.ready, held.running.version) == ("held", True, "v1")
    assert rig.succeed(rig.nic("v2"), node_labels={HOLD: "v2"}).drivers[0].running.version == "v2"


def test_a_driver_with_only_a_plugin_loads_nothing(rig):
    outcome = rig.succeed({"name": "gpu", "module": False, "device_plugin": {"container": {"image": "a.io/p:1"}}})
    assert (outcome.drivers[0].state, rig.machine.modules) == ("no-loader", {})


@pytest.mark.parametrize(
    "setting",
    [
        *({"max_unavailable": given} for given in ("0", "0%", "-1", "1.5", "101%", "True", "٣")),
        *({"max_failures": "some"}, {"canaries": -1}, {"drain_timeout": 0}, {"evict": "False"}),
        *({"resources": {"nic": given}} for given in ("nic", [1], {"a": "b"})),
    ],
)
def test_a_bad_setting_is_refused_by_its_variables_name(setting):
    with pytest.raises(KmodError, match=f"^kernel_modules_rollout_{next(iter(setting))}: "):
        RolloutPolicy(**setting)


@given(st.integers(1, 100), st.integers(1, 10_000))
def test_a_percentage_rounds_down_but_lets_one_node_go(percent, nodes):
    width = RolloutPolicy(max_unavailable=f"{percent}%").width(nodes)
    assert width == 1 or width * 100 <= percent * nodes < (width + 1) * 100


def test_a_failed_rollback_uses_up_the_room_for_the_next(tmp_path):
    fleet = FleetRig(tmp_path / "three", "abc")
    fleet.install(fleet.nic("v1"))
    for name, build in (("a", "v1"), ("b", "v1"), ("c", "v2")):
        fleet.break_build(name, build)
    fleet.forks = 1
    outcomes = fleet.roll(fleet.nic("v2"), roll_back=True)
    assert results(outcomes) == ["failed", "updated", "failed"]
    assert "not rolled back, because kernel_modules_rollout_max_unavailable is used up by a" in outcomes["b"].warnings


def test_the_role_runs_every_phase_in_order():
    assert list(get_args(Phase)) == PHASES

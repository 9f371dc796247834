"""The rollout playbook on machines that are folders, with a real API server and with none."""

import json

import pytest

from tests.lab import playbook
from tests.lab.cluster import Cluster
from tests.support.rig import Rig
from tests.support.stagehand import READY, RESOURCE, VERSION, Stagehand

PLUGIN = {"container": {"image": "example.com/plugin:1"}}


@pytest.fixture
def rigs(tmp_path):
    rigs = {name: Rig(tmp_path / name) for name in "abc"}
    for rig in rigs.values():
        rig.succeed(rigs["a"].nic("v1"))
    return rigs


def roll(rigs, tmp_path, entry, hosts=None, check=False, **variables):
    inventory = {name: {**rig.machine.host_variables(), **(hosts or {}).get(name, {})} for name, rig in rigs.items()}
    variables = {f"kernel_modules_{name}": value for name, value in variables.items()}
    variables.update(kernel_modules_list=[entry], kernel_modules_report="report.json")
    result = playbook.run("rollout", playbook.inventory_of(**inventory), variables, cwd=tmp_path, check=check)
    assert (tmp_path / "report.json").exists(), result.stdout
    return result, {node["host"]: node for node in json.loads((tmp_path / "report.json").read_text())["nodes"]}


def builds(rigs):
    return [rig.machine.running()["lab_nic"][2][0] for rig in rigs.values()]


def test_without_a_cluster_a_bad_build_stops_at_the_first_node_that_changes(rigs, tmp_path):
    result, nodes = roll(rigs, tmp_path, rigs["a"].nic("fails"), hosts={"a": {"kernel_modules_paused": True}})
    assert [node["rollout"] for node in nodes.values()] == ["unchanged", "failed", "skipped"], result.stdout
    assert [node["drivers"][0]["state"] for node in nodes.values()] == ["paused", "rolled-back", "outdated"]
    assert (result.failed, builds(rigs)) == ({"b": 1}, ["v1"] * 3)


def test_users_are_evicted_and_every_node_is_upgraded_in_turn(rigs, tmp_path):
    machines = {name: rig.machine for name, rig in rigs.items()}
    with Cluster(tmp_path / "cluster") as cluster, Stagehand(cluster, machines) as stage:
        for name in rigs:
            cluster.add_node(name, labels={READY: "", VERSION: "v1"})
        stage.add_pod("user", "a", resource=RESOURCE)
        stage.add_pod("neighbour", "a")
        entry = rigs["a"].nic("v2", device_plugin=PLUGIN)
        result, nodes = roll(rigs, tmp_path, entry, kubeconfig=cluster.kubeconfig)
        assert (result.rc, builds(rigs)) == (0, ["v2"] * 3), result.stdout
        stage.step()
        assert stage.story("a")[1:] == ["closed", "user ended", "plugin stopped", "plugin started on v2", "opened"]
        assert ([node["rollout"] for node in nodes.values()], stage.most_closed) == (["updated"] * 3, 1)
        assert "neighbour" in stage.pods()
        assert [event["reason"] for event in cluster.events("b")] == ["ModuleLoaded"]

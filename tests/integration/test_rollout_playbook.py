"""The rollout playbook on machines that are folders, with a real API server and with none."""

import json
import signal
import subprocess

import pytest

from tests.lab import playbook
from tests.lab.host import wait_until
from tests.support.fake_kubelet import READY, RESOURCE, VERSION, FakeKubelet
from tests.support.rig import Rig

PLUGIN = {"container": {"image": "example.com/plugin:1"}}


def roll(rigs, tmp_path, entry, hosts=None, check=False, **variables):
    inventory = {name: {**rig.machine.host_variables(), **(hosts or {}).get(name, {})} for name, rig in rigs.items()}
    variables = {f"kernel_modules_{name}": value for name, value in variables.items()}
    variables.update(kernel_modules_list=[entry], kernel_modules_report="report.json")
    result = playbook.run("rollout", playbook.inventory_of(**inventory), variables, cwd=tmp_path, check=check)
    assert (tmp_path / "report.json").exists(), result.stdout
    return result, {node["host"]: node for node in json.loads((tmp_path / "report.json").read_text())["nodes"]}


def builds(rigs):
    return [rig.machine.running()["lab_nic"][2][0] for rig in rigs.values()]


@pytest.mark.quick
def test_without_a_cluster_a_bad_build_stops_at_the_first_node_that_changes(rigs, tmp_path):
    result, nodes = roll(rigs, tmp_path, rigs["a"].nic("fails"), hosts={"a": {"kernel_modules_paused": True}})
    assert [node["rollout"] for node in nodes.values()] == ["unchanged", "failed", "skipped"], result.stdout
    assert [node["drivers"][0]["state"] for node in nodes.values()] == ["paused", "rolled-back", "outdated"]
    assert (result.failed, builds(rigs)) == ({"b": 1}, ["v1"] * 3)


def test_check_mode_changes_nothing_and_a_bad_setting_names_its_variable(rigs, tmp_path):
    result, nodes = roll(rigs, tmp_path, rigs["a"].nic("v2"), {"c": {"kernel_modules_rollout_max_failures": "x"}}, True)
    assert ([node["rollout"] for node in nodes.values()], builds(rigs)) == (
        ["waiting", "waiting", "failed"],
        ["v1"] * 3,
    )
    assert result.errors.startswith("kernel_modules_rollout_max_failures: must be")


def test_ctrl_c_and_sigterm_leave_true_labels_and_a_whole_report_and_the_rollout_resumes(rigs, cluster, tmp_path):
    del rigs["c"]
    entry = rigs["a"].nic("v2", device_plugin=PLUGIN)
    variables = {"kernel_modules_list": [entry], "kernel_modules_kubeconfig": str(cluster.kubeconfig)}
    inventory = playbook.inventory_of(**{name: rig.machine.host_variables() for name, rig in rigs.items()})
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    command = ["ansible-playbook", "-i", "hosts.json", "baremetal.kmod.rollout", "-e", json.dumps(variables)]
    command += ["-e", "kernel_modules_report=report.json"]

    def budget():
        lease = cluster.request("GET", "/apis/coordination.k8s.io/v1/namespaces/default/leases/baremetal-kmod-rollout")
        return lease["metadata"]["annotations"]["baremetal.kmod/budget"]

    def labels():
        return [cluster.node(name)["metadata"]["labels"] for name in rigs]

    with FakeKubelet(cluster, {name: rig.machine for name, rig in rigs.items()}) as stage:
        for name in rigs:
            cluster.add_node(name, labels={READY: "", VERSION: "v1"})
        stage.add_pod("user", "a", resource=RESOURCE)
        stage.add_pod("neighbour", "a")
        stage.slow.add("plugin-a")
        env = playbook.environment(tmp_path)
        for cancel in (signal.SIGINT, signal.SIGTERM):
            with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL) as first:
                try:
                    wait_until(lambda: READY not in labels()[0], 120, "the label to be dropped")
                finally:
                    first.send_signal(cancel)
            # After SIGTERM, ansible-playbook does not wait for its worker.
            wait_until(lambda: '"turns"' not in budget(), 120, "the turn to end")
            assert '"cancelled":true' in budget()
            nodes = json.loads((tmp_path / "report.json").read_text())["nodes"]
            assert [(node["rollout"], node["drivers"][0]["running"]["version"]) for node in nodes] == [
                ("failed", "v1"),
                ("waiting", "v1"),
            ]
            assert [(each.get(READY), each[VERSION]) for each in labels()] == [("", "v1")] * 2

        stage.slow.clear()
        result, nodes = roll(rigs, tmp_path, entry, kubeconfig=cluster.kubeconfig)
        assert (result.rc, builds(rigs)) == (0, ["v2"] * 2), result.stdout
        stage.step()
        assert stage.story("a")[1:] == ["closed", "user ended", "plugin stopped", "plugin started on v2", "opened"]
        assert ([node["rollout"] for node in nodes.values()], stage.most_closed) == (["updated"] * 2, 1)
        assert "neighbour" in stage.pods()
        assert [event["reason"] for event in cluster.events("b")] == ["ModuleLoaded"]


def test_status_corrects_labels_only_on_request(rigs, cluster):
    cluster.add_node("c", labels={READY: "", VERSION: "v1"})
    rigs["c"].machine.run(["rmmod", "lab_nic"])
    inventory = playbook.inventory_of(c=rigs["c"].machine.host_variables())
    for correct in (False, True):
        variables = {"kernel_modules_kubeconfig": cluster.kubeconfig, "kernel_modules_correct_labels": correct}
        assert playbook.run("status", inventory, variables).rc == 0
        assert (READY in cluster.node("c")["metadata"].get("labels", ())) != correct
    assert "lab_nic" not in rigs["c"].machine.modules


def test_no_node_is_changed_if_its_plugin_cannot_be_deployed(rigs, cluster, tmp_path):
    cluster.add_node("d")
    entry = rigs["a"].nic("v2", namespace="missing", device_plugin=PLUGIN)
    fresh = {"d": Rig(tmp_path / "d")}
    result, nodes = roll(fresh, tmp_path, entry, kubeconfig=cluster.kubeconfig)
    assert (result.failed, nodes["d"]["rollout"], fresh["d"].machine.modules) == ({"d": 1}, "failed", {})
    assert "missing" in result.errors

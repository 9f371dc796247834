"""Plugins, records and the guard through real playbooks, with the rights of examples/rbac.yaml."""

import json

import pytest
import yaml

from tests.lab import playbook
from tests.lab.host import LabError, free_port, wait_until
from tests.support.machine import Machine
from tests.support.rig import write_tree
from tests.support.workloads import Site

TOKEN = "correct-horse-battery"
PLUGIN = {"container": {"image": "registry.example.com/plugin:1", "env": [{"name": "TOKEN", "value": TOKEN}]}}


@pytest.fixture
def site(cluster, kubeconfig):
    return Site(cluster, kubeconfig)


def refusal_to_delete(site):
    try:
        site.cluster.kubectl("delete", "namespace", site.namespace, "--dry-run=server")
    except LabError as error:
        return str(error)
    return ""


def test_a_plugin_is_deployed_judged_on_each_host_and_guarded_until_the_last_removal(site, tmp_path):
    a, b, lost = site.nodes
    hosts = {node: Machine.create(tmp_path / node).host_variables() for node in (a, b)}
    hosts[lost] = {"ansible_host": "127.0.0.1", "ansible_port": free_port()}
    entry = site.entry(module="lab_solo", path=str(write_tree(tmp_path / "tree", "v1")), device_plugin=PLUGIN)
    variables = {
        "kernel_modules_list": [entry],
        "kernel_modules_kubeconfig": site.kubeconfig,
        "kernel_modules_report": "report.json",
    }

    def run(name, timeout=1, **options):
        given = {**variables, "device_plugins_timeout": timeout}
        return playbook.run(name, playbook.inventory_of(**hosts), given, cwd=tmp_path, **options)

    first = run("apply", timeout=0, diff=True, args=["-vvv"])
    assert (first.failed, first.unreachable) == ({}, {lost: 1}), first.errors
    assert "kind: DaemonSet" in first.stdout and TOKEN not in first.stdout + json.dumps([t.result for t in first.tasks])
    assert site.counts("desired", "ready", "failed") == ("3", "2", "1")
    assert "baremetal.kmod.remove" in wait_until(lambda: refusal_to_delete(site), 20, "the policy")

    site.pod("nic-device-plugin-1", a)
    site.pod("nic-device-plugin-1", b, {"state": {"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}}})
    second = run("apply")
    assert second.failed == {b: 1} and "ImagePullBackOff: no such tag" in second.errors
    report = json.loads((tmp_path / "report.json").read_text())
    assert [node["drivers"][0]["state"] for node in report["nodes"]] == ["loaded", "plugin-failed", "unknown"]
    assert site.labelled("device-plugin-ready") == [a]

    status = run("status", args=["--limit", b])
    assert (status.rc, status.changed) == (0, {}) and "plugin-failed" in status.stdout

    site.cluster.request("DELETE", f"{site.core}/pods?gracePeriodSeconds=0")
    site.cluster.request("DELETE", f"/api/v1/nodes/{lost}")
    assert run("remove", args=["--limit", a]).rc == 0
    assert site.daemonsets() and refusal_to_delete(site) and site.counts("desired") == ("1",)
    assert run("remove", args=["--limit", b]).rc == 0
    assert (site.daemonsets(), site.record(), refusal_to_delete(site)) == ({}, None, "")


def test_each_host_has_its_own_input_and_cluster_under_serial(site, tmp_path):
    a, b, c = site.nodes
    hosts = {
        a: {"plugin": "one"},
        b: {"plugin": "two", "config": str(tmp_path / "missing.yaml")},
        c: {"plugin": "two"},
        "edge": {"plugin": "one", "config": ""},
    }
    play = {
        "hosts": "all",
        "gather_facts": False,
        "serial": 3,
        "environment": {"K8S_AUTH_KUBECONFIG": "{{ config | default(least) }}"},
        "vars": {"least": str(site.kubeconfig), "kernel_modules_list": [site.entry(name="{{ plugin }}", module=False)]},
        "roles": [{"role": "baremetal.kmod.device_plugins", "device_plugins_timeout": 0}],
    }
    (tmp_path / "site.yml").write_text(yaml.safe_dump([play]))
    result = playbook.run(tmp_path / "site.yml", playbook.inventory_of(**hosts))
    assert result.failed == {b: 1} and "missing.yaml" in result.errors
    assert sorted(site.daemonsets()) == ["one-device-plugin", "two-device-plugin"]
    assert "edge: one: with no cluster, its plugin cannot be deployed" in result.stdout


def test_modules_are_read_from_a_cluster_that_has_kmms_crd(site, tmp_path):
    variables = {
        "kernel_modules_manifests": f"cluster://{site.namespace}",
        "kernel_modules_kubeconfig": site.kubeconfig,
    }
    assert "does not have KMM's CRD" in playbook.run("validate", None, variables).errors

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "kmm.sigs.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "Module", "plural": "modules"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    site.cluster.request("POST", crds, {"metadata": {"name": "modules.kmm.sigs.x-k8s.io"}, "spec": definition})
    site.cluster.kubectl("wait", "--for=condition=Established", "crd/modules.kmm.sigs.x-k8s.io")
    module = {
        "apiVersion": "kmm.sigs.x-k8s.io/v1beta1",
        "kind": "Module",
        "metadata": {"name": "nic", "namespace": site.namespace, "annotations": {"prometheus.io/scrape": "true"}},
        "spec": {"selector": {"site": site.namespace}, "devicePlugin": PLUGIN},
    }
    site.cluster.kubectl("apply", "-f", "-", stdin=json.dumps(module))
    inventory = playbook.inventory_of(**{site.nodes[0]: Machine.create(tmp_path / "root").host_variables()})
    result = playbook.run("apply", inventory, {**variables, "device_plugins_timeout": 0})
    assert result.rc == 0, result.errors
    annotations = site.daemonsets()["nic-device-plugin"]["spec"]["template"]["metadata"]["annotations"]
    assert set(annotations) == {"prometheus.io/scrape", "baremetal.kmod/applied"}

    site.succeed(site.entry(module=False), state="absent")
    assert site.record() is None and site.guarded()
    site.cluster.kubectl("delete", "-f", "-", stdin=json.dumps(module))
    site.succeed(site.entry(module=False), state="absent")
    assert not site.guarded()


def test_namespace_guard_works_alone(site, tmp_path):
    def task(state, **keywords):
        options = {"namespace": site.namespace, "state": state, "kubeconfig": str(site.kubeconfig)}
        return {"baremetal.kmod.namespace_guard": options, **keywords}

    tasks = [task("present", check_mode=True), task("present"), task("present"), task("absent"), task("absent")]
    (tmp_path / "site.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    results = playbook.run(tmp_path / "site.yml").results("namespace_guard")
    assert [result["changed"] for result in results] == [True, True, False, True, False]

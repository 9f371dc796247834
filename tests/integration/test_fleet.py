"""What a run asks of nodes, the registry and the API server, and that any strategy gives the same results."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _cluster
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.api.client import PAGE_SIZE

from tests.lab import playbook
from tests.lab.host import free_port
from tests.lab.registry import Registry
from tests.support.api_counts import api_requests, listed_bytes, writes
from tests.support.kofiles import make_ko
from tests.support.machine import KERNEL, Machine
from tests.support.rig import Controller, DirectLink

READY = "kmm.node.kubernetes.io/default.{}.ready"


def test_twenty_drivers_take_two_executions_and_then_one_with_no_request_and_no_write(cluster, tmp_path):
    names, machine = [f"driver{number}" for number in range(20)], Machine.create(tmp_path / "root")
    (folder := tmp_path / f"tree/opt/lib/modules/{KERNEL}").mkdir(parents=True)
    for name in names:
        (folder / f"{name}.ko").write_bytes(make_ko(name, kernel=KERNEL))
    cluster.add_node("twenty")
    with Registry(tmp_path / "registry") as registry:
        registry.push(tmp_path / "tree", "all:1")
        source = {"image": f"{registry.address}/all:1", "registry_tls": {"insecure": True}}
        drivers = [{"name": name, **source} for name in names]
        variables = {"kernel_modules_list": drivers, "kernel_modules_kubeconfig": cluster.kubeconfig}
        inventory = playbook.inventory_of(twenty=machine.host_variables())
        # The fake insmod is slow as a program, so only the last driver is left to the playbook.
        Controller(tmp_path, DirectLink(machine)).succeed(*drivers[:-1])
        drivers[-1]["health_check"] = {"command": ["true", "correct-horse"]}
        # The role reads its own variables only, and shows none.
        variables.update(kernel_modules_host=f"https://127.0.0.1:{free_port()}", kernel_modules_context="{{ omit }}")
        first = playbook.run("apply", inventory, variables, folder=tmp_path, args=["-vvv"])
        assert "correct-horse" not in first.stdout
        assert (first.rc, machine.take_executions(), sorted(machine.modules)) == (0, 2, sorted(names))
        fetched, before = registry.requests(), api_requests(cluster)
        again = playbook.run("apply", inventory, variables)
        assert (again.rc, again.changed, machine.take_executions(), registry.requests()) == (0, {}, 1, fetched)
    asked = api_requests(cluster) - before
    assert (writes(asked), asked["GET nodes"], asked["LIST nodes"]) == (0, 2, 1)
    assert {READY.format(name) for name in names} <= set(cluster.node("twenty")["metadata"]["labels"])


def play(folder, plays, inventory, variables=None, **options):
    (folder / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, **one} for one in plays]))
    return playbook.run(folder / "play.yml", inventory, variables, cwd=folder, **options)


def test_node_sync_reads_many_nodes_in_one_paged_list_of_metadata_and_writes_none_that_is_right(cluster):
    names = [f"many-{number}" for number in range(PAGE_SIZE + 1)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: cluster.add_node(name, {READY.format("nic"): ""}), names))
    bulk = 10**6
    status = {"conditions": [{"type": "Ready", "status": "True", "message": "x" * bulk}]}
    cluster.request("POST", "/api/v1/nodes", {"metadata": {"name": "bulky"}, "status": status})
    listed = listed_bytes(cluster)
    nodes = [{"node_name": name, "drivers": [{"name": "nic", "ready": True}]} for name in names]
    client, before = _cluster.connect({"kubeconfig": str(cluster.kubeconfig)}, {}, []), api_requests(cluster)
    results = _cluster.sync_nodes(client, _cluster.read_outcomes(nodes), _cluster.DEFAULT_LABEL_PREFIX, False)
    assert [one for one in results if one.changed or one.error] == []
    assert api_requests(cluster) - before == {"LIST nodes": 2}
    assert 0 < listed_bytes(cluster) - listed < bulk


@pytest.mark.parametrize("keywords", [{"strategy": "free"}, {"serial": 2}], ids=["free", "serial"])
def test_each_host_gets_its_own_results_and_the_report_has_them_all(keywords, cluster, tmp_path):
    (way,) = keywords
    bad, good, last = names = [f"{way}-{name}" for name in ("bad", "good", "last")]
    machines = {name: Machine.create(tmp_path / name) for name in names}
    inventory = playbook.inventory_of(**{name: machine.host_variables() for name, machine in machines.items()})
    inventory["all"]["vars"] = {"kernel_modules_list": [{"name": way, "module": "uio"}]}
    inventory["all"]["hosts"][bad]["device_plugins_timeout"] = -1
    for name in names:
        cluster.add_node(name, {"kubernetes.io/hostname": name})
    after = {"ansible.builtin.debug": {"msg": "{{ kernel_modules_sync_result.nodes | default([]) }}"}}
    tasks = [{"ansible.builtin.include_role": {"name": "baremetal.kmod.kernel_modules"}}, after]

    def run(*jobs):
        variables = ({"_kernel_modules_playbook": job, "kernel_modules_report": f"{job}.json"} for job in jobs)
        plays = [{**keywords, "vars": each, "tasks": tasks} for each in variables]
        return play(tmp_path, plays, inventory, {"kernel_modules_kubeconfig": cluster.kubeconfig})

    def reported(job):
        nodes = json.loads((tmp_path / f"{job}.json").read_text())["nodes"]
        return [(node["host"], node["failed"], node["drivers"][0]["state"]) for node in nodes]

    def world():
        labelled = [name for name in names if READY.format(way) in cluster.node(name)["metadata"]["labels"]]
        return [name for name in names if "uio" in machines[name].modules], labelled

    result = run("apply", "status")
    assert (result.failed, world()) == ({bad: 1}, (names, names))
    assert "timeout: must be 0 or more" in result.errors
    assert reported("apply") == [(bad, True, "loaded"), (good, False, "loaded"), (last, False, "loaded")]
    assert reported("status")[-2:] == [(good, False, "loaded"), (last, False, "loaded")]
    assert [node["node_name"] for node in result.results("debug", good)[0]["msg"]] == [good]
    record = cluster.request("GET", f"/api/v1/namespaces/default/configmaps/kmod-{way}")["data"]["nodes"]
    assert good in record and last in record

    del inventory["all"]["hosts"][bad]["device_plugins_timeout"]
    assert (run("remove").rc, world()) == (0, ([], []))
    assert reported("remove") == [(name, False, "absent") for name in names]
    assert f"kmod-{way}" not in cluster.kubectl("get", "configmaps")

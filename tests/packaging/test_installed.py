"""The installed collection at work on machines that are folders.

`oldest` is the first ansible-core that we claim, with the tarball and with Python 3.8 on its nodes. `newest` is the
latest release, with the git URL.
"""

import io
import json
import subprocess
import sys
import zipfile

import pytest
import yaml
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout
from ansible_collections.baremetal.kmod.plugins.module_utils._systemd import runtime

from tests.lab import pythons
from tests.packaging.controllers import NEWEST_PYTHON
from tests.support import sysfs
from tests.support.kofiles import build_id
from tests.support.rig import Rig

NODE_PYTHONS = {"oldest": "3.8", "newest": NEWEST_PYTHON}
VERSION = "kmm.node.kubernetes.io/default.lab_nic.version.ready"


@pytest.fixture(params=NODE_PYTHONS)
def age(request):
    return request.param


@pytest.fixture
def controller(age, request):
    return request.getfixturevalue(age)


@pytest.fixture
def host_of(age):
    """A machine's variables, with a Python that has neither Ansible nor the collection."""

    def variables(rig, **more):
        found, wrapper = rig.machine.host_variables(), rig.machine.at("/usr/sbin/python")
        wrapper.write_text(wrapper.read_text().replace(sys.executable, str(pythons.python(NODE_PYTHONS[age]))))
        assert subprocess.check_output([wrapper, "-V"], text=True).startswith(f"Python {NODE_PYTHONS[age]}.")
        return {**found, **more}

    return variables


def save(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path.name


def sources_in(file):
    with zipfile.ZipFile(file) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist() if name.endswith(".py")}


def build_on(rig):
    return rig.machine.running()["lab_nic"][2][0]


def test_apply_loads_a_driver_from_vaulted_files_and_it_returns_at_boot(controller, host_of, age, cluster, tmp_path):
    rig, node = Rig(tmp_path), f"applied-{age}"
    cluster.add_node(node)
    (tmp_path / "password").write_text("correct-horse")
    (tmp_path / "kubeconfig").write_bytes(cluster.kubeconfig.read_bytes())
    variables = {
        "kernel_modules_list": [rig.nic("v1", parameters=["val={{ wanted }}"], namespace="{{ no | default(omit) }}")],
        "kernel_modules_kubeconfig": "kubeconfig",
        "kernel_modules_report": "report.html",
    }
    save(tmp_path / "drivers.yml", variables)
    vault = "--vault-password-file=password"
    controller.call("ansible-vault", "encrypt", vault, "kubeconfig", "drivers.yml", cwd=tmp_path)

    hosts = {node: host_of(rig, wanted=3)}
    code, said = controller.play("baremetal.kmod.apply", tmp_path, hosts, "-e@drivers.yml", vault, "--diff")
    assert code == 0, said
    assert "WARNING" not in said
    assert (rig.machine.running()["lab_nic"][0], build_on(rig)) == (build_id("lab_nic"), "v1")
    assert cluster.node(node)["metadata"]["labels"][VERSION] == "v1"
    page = (tmp_path / "report.html").read_text()
    assert all(file.read_text().strip() in page for file in controller.collection.glob("plugins/**/page.[cj]s*"))

    rig.machine.power_on()
    for stage in ("boot", "check"):
        command = [rig.machine.at("/usr/sbin/python"), "-I", "-S", rig.machine.at(layout.RUNTIME), stage]
        subprocess.run(command, check=True)
    assert rig.machine.running()["lab_nic"][1]["val"] == "3"


def test_a_rollout_goes_on_until_a_build_fails_and_that_node_rolls_back(controller, host_of, age, cluster, tmp_path):
    rigs = {f"{age}-{build}": Rig(tmp_path / build) for build in ("v2", "fails")}
    hosts = {}
    for name, rig in rigs.items():
        rig.succeed(rig.nic("v1"))
        cluster.add_node(name)
        hosts[name] = host_of(rig, kernel_modules_list=[rig.nic(rig.folder.name)])
    variables = {"kernel_modules_kubeconfig": str(cluster.kubeconfig), "kernel_modules_report": "report.json"}
    code, said = controller.play("baremetal.kmod.rollout", tmp_path, hosts, "-e", json.dumps(variables))
    assert (code, [build_on(rig) for rig in rigs.values()]) == (2, ["v2", "v1"]), said
    assert "rolled back" in said and "WARNING" not in said, said
    nodes = [cluster.node(name) for name in rigs]
    assert [node["metadata"]["labels"][VERSION] for node in nodes] == ["v2", "v1"]
    assert not nodes[0]["spec"].get("unschedulable")


def test_a_mistake_is_named_with_its_file_and_line(controller, host_of, tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "drivers.yml").write_text("kernel_modules_list:\n  - name: lab_nic\n    paramters: [val=1]\n")
    code, said = controller.play("baremetal.kmod.apply", tmp_path, {"edge": host_of(rig)}, "-e@drivers.yml")
    assert (code, rig.machine.modules) == (2, {}), said
    assert "drivers.yml:3: " in said and "did you mean parameters?" in said, said


def test_the_modules_work_alone(controller, host_of, tmp_path):
    rig = Rig(tmp_path)
    machine = rig.machine
    pf, _ = sysfs.nic(machine), sysfs.dsa(machine, 10)
    machine.run(["modprobe", "snd-aloop"])
    modules = {
        "sriov": {"device": pf, "vfs": 1, "driver": "vfio-pci"},
        "work_queues": {"family": "dsa"},
        "intree_removal": {"modules": ["snd-aloop"]},
        "device_info": {},
        "kmod_info": {},
    }
    tasks = [{f"baremetal.kmod.{name}": options, "register": name} for name, options in modules.items()]
    tasks.append({"assert": {"that": ["'dsa' in device_info.ready", "'lab_nic' in kmod_info | string"]}})
    tasks.append({"baremetal.kmod.kmod": {"drivers": [{"name": "lab_gone", "state": "absent"}]}, "register": "kmod"})
    tasks.append({"assert": {"that": "kmod is not changed"}})
    tasks.append({"assert": {"that": "'renew the boot units' not in work_queues.steps + intree_removal.steps"}})
    play = save(tmp_path / "play.yml", [{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    code, said = controller.play(play, tmp_path, {"edge": host_of(rig)})
    assert code == 0 and "WARNING" not in said, said
    assert sources_in(machine.at(layout.RUNTIME)) == sources_in(io.BytesIO(runtime.archive()))
    assert (sysfs.vf_drivers(machine, pf), "snd_aloop" in machine.modules) == (["vfio-pci"], False)
    queues = sysfs.queues(machine)

    machine.power_on()
    machine.run(["modprobe", "lab_nic"])
    for stage in ("boot", "check"):
        subprocess.run([machine.at("/usr/sbin/python"), "-I", "-S", machine.at(layout.RUNTIME), stage], check=True)
    assert queues and (sysfs.vf_drivers(machine, pf), sysfs.queues(machine)) == (["vfio-pci"], queues)


def test_module_defaults_give_a_whole_role_its_cluster(controller, host_of, age, cluster, tmp_path):
    rig, node = Rig(tmp_path), f"defaults-{age}"
    cluster.add_node(node, labels={"nic": age})
    entry = rig.nic("v1", selector={"nic": age})
    entry["namespace"] = node
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": node}})
    options = {"host": cluster.url, "api_key": cluster.token, "ca_cert": str(cluster.ca_cert)}
    play = {
        "hosts": "all",
        "gather_facts": False,
        "strategy": "free",
        "module_defaults": {"group/baremetal.kmod.cluster": options},
        "vars": {"kernel_modules_list": [entry]},
        "roles": ["baremetal.kmod.kernel_modules"],
    }
    code, said = controller.play(save(tmp_path / "play.yml", [play]), tmp_path, {node: host_of(rig)})
    assert code == 0 and build_on(rig) == "v1", said
    assert cluster.node(node)["metadata"]["labels"][VERSION.replace("default", entry["namespace"])] == "v1"
    # The task that runs once for all hosts sets this one.
    namespace = cluster.request("GET", f"/api/v1/namespaces/{entry['namespace']}")
    assert "kmm.node.k8s.io/contains-modules" in namespace["metadata"]["labels"]


def test_a_crash_of_the_nodes_code_fails_the_host_and_is_named(controller, host_of, tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import signal\ndel signal.SIGHUP\n")
    host, wrapper = host_of(rig, kernel_modules_list=[rig.nic("v1")]), rig.machine.at("/usr/sbin/python")
    wrapper.write_text(wrapper.read_text().replace("\n", f"\nexport PYTHONPATH={tmp_path / 'site'}\n", 1))
    code, said = controller.play("baremetal.kmod.apply", tmp_path, {"edge": host})
    assert code == 2 and "no attribute 'SIGHUP'" in said, said

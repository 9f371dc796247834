"""The node's agent, on a fake machine, with a kubelet's certificate and a real API server."""

import itertools
import os

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils import _agent
from ansible_collections.baremetal.kmod.plugins.module_utils._commands.converge import Request
from ansible_collections.baremetal.kmod.plugins.module_utils._kubelet.labels import ROLLOUT_KEY

from tests.lab.host import free_port
from tests.lab.kubelet import FILES
from tests.support.agent import add_systemctl, agent, tick
from tests.support.rig import Rig

READY = "kmm.node.kubernetes.io/default.lab_nic.ready"
VERSION = "kmm.node.kubernetes.io/default.lab_nic.version.ready"
KUBECONFIG = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
_NUMBERS = itertools.count()


class Edge:
    def __init__(self, folder, server):
        self.server, self.name = server, f"edge-{next(_NUMBERS)}"
        self.rig = Rig(folder)
        self.machine = self.rig.machine
        add_systemctl(self.machine)
        server.add_node(self.name, labels={"rack": "7"})
        self.machine.write("/var/lib/kubelet/pki/kubelet-client-current.pem", server.node_credential(self.name))
        self.machine.write("/etc/ca.crt", server.ca_cert.read_text())
        self.aim_at(server.url)

    def aim_at(self, url, more=""):
        text = (FILES / "etc/kubernetes/kubelet.conf").read_text().replace("-data: @AUTHORITY@", f": /etc/ca.crt{more}")
        self.machine.write(KUBECONFIG, text.replace("@SERVER@", url))

    def apply(self, **options):
        self.rig.succeed(self.rig.nic("v1"), agent=agent(**{"node_name": self.name, **options}))

    def mark(self, name, value, place="annotations"):
        self.server.request("PATCH", f"/api/v1/nodes/{self.name}", {"metadata": {place: {name: value}}})

    @property
    def metadata(self):
        return self.server.node(self.name)["metadata"]


@pytest.fixture
def edge(tmp_path, cluster):
    return Edge(tmp_path, cluster)


def test_the_labels_follow_the_kernel_and_a_true_label_is_not_written_again(edge):
    edge.apply(agent_repair=False)
    assert tick(edge.machine)[0] == 0
    labelled = edge.metadata
    assert labelled["labels"] == {"rack": "7", READY: "", VERSION: "v1"}
    assert tick(edge.machine) == (0, "")
    assert edge.metadata == labelled
    edge.machine.run(["rmmod", "lab_nic"])
    tick(edge.machine)
    assert edge.metadata["labels"] == {"rack": "7"}


def test_labels_are_left_alone_on_request(edge):
    edge.apply(agent_labels=False)
    assert tick(edge.machine) == (0, "")
    assert edge.metadata["labels"] == {"rack": "7"}


def test_the_node_is_found_by_its_hostname(edge):
    edge.apply(node_name="inventory-alias")
    status, said = tick(edge.machine)
    assert status == 1 and "finds no Node for this machine" in said
    edge.machine.write("/proc/sys/kernel/hostname", edge.name.upper())
    assert tick(edge.machine)[0] == 0
    assert READY in edge.metadata["labels"]


@pytest.mark.parametrize("place", ["annotations", "labels"])
def test_a_paused_node_is_not_repaired_even_while_the_server_is_away(edge, place):
    edge.apply()
    edge.mark("cluster.x-k8s.io/paused", "", place)
    edge.machine.run(["rmmod", "lab_nic"])
    tick(edge.machine)
    edge.aim_at(f"https://127.0.0.1:{free_port()}")
    tick(edge.machine)
    assert "lab_nic" not in edge.machine.modules
    edge.aim_at(edge.server.url)
    edge.mark("cluster.x-k8s.io/paused", None, place)
    tick(edge.machine)
    assert "lab_nic" in edge.machine.modules


@pytest.mark.parametrize(("uptime", "status"), [("30.5 1.0", os.EX_TEMPFAIL), ("5000.0 1.0", 0)])
def test_an_absent_server_stops_no_repair_and_is_soon_tried_again_after_a_boot(edge, uptime, status):
    edge.apply()
    edge.aim_at(f"https://127.0.0.1:{free_port()}")
    edge.machine.write("/proc/uptime", uptime)
    edge.machine.run(["rmmod", "lab_nic"])
    assert tick(edge.machine)[0] == status
    assert "lab_nic" in edge.machine.modules


def test_a_label_that_a_rollout_took_off_is_not_put_back(edge):
    edge.apply()
    edge.mark(ROLLOUT_KEY, "{}")
    assert tick(edge.machine) == (0, "")
    assert READY not in edge.metadata["labels"]


def test_no_label_is_put_back_between_staging_and_the_swap(edge):
    edge.apply()
    edge.rig.link.call(_agent.Call("converge", Request(stage_only=True)))
    assert tick(edge.machine) == (0, "")
    edge.rig.link.call(_agent.Call("converge"))
    tick(edge.machine)
    assert READY in edge.metadata["labels"]


def test_a_server_under_another_name_is_not_trusted(edge):
    edge.apply()
    edge.aim_at(edge.server.url, "\n    tls-server-name: other.example.com")
    status, said = tick(edge.machine)
    assert status == 1 and "is not trusted" in said


def test_a_prefix_that_is_closed_to_kubelets_is_reported(edge):
    edge.apply(label_prefix="node-restriction.kubernetes.io")
    status, said = tick(edge.machine)
    assert status == 1 and "cannot label its Node" in said

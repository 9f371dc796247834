"""Two guests with real kubelets. They are too dear to make for each test, so the tests follow one another."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.lab import drivers, kubelet, playbook
from tests.lab.cluster import Cluster
from tests.lab.guest import Guest
from tests.lab.host import ROOT, LabError, wait_until
from tests.lab.registry import Registry

KERNELS = {"one": "6.1", "two": "6.12"}
PREFIX = "kmm.node.kubernetes.io"
READY, VERSION = f"{PREFIX}/drivers.lab-nic.ready", f"{PREFIX}/drivers.lab-nic.version.ready"
PODS = "/api/v1/pods"
PATIENCE = 300
TIMER = "baremetal-kmod-agent.timer"


class World:
    def __init__(self, folder, server, registry, guests):
        self.folder, self.server, self.registry, self.guests = folder, server, registry, guests
        self.image = kubelet.publish_image(registry)
        self.published = set()
        self.kubelets = {name: kubelet.Kubelet(guest, server, registry) for name, guest in guests.items()}
        server.kubectl("apply", "--filename", ROOT / "examples/rbac.yaml")
        token = server.kubectl("create", "token", "baremetal-kmod").strip()
        self.kubeconfig = server.write_kubeconfig(folder / "kubeconfig", token)

    def play(self, name, build, **variables):
        """Runs a playbook with the rights of examples/rbac.yaml and no others."""
        for kernel in () if build in self.published else KERNELS.values():
            (modules,) = (drivers.tree(build, kernel) / "opt/lib/modules").iterdir()
            self.registry.push(drivers.tree(build, kernel), f"lab-nic:{build}-{modules.name.replace('+', '_')}")
        self.published.add(build)
        text = (ROOT / "tests/lab/lab-nic.yaml").read_text()
        module = yaml.safe_load(text.replace("REGISTRY", self.registry.address).replace("BUILD", build))
        module["spec"]["devicePlugin"] = {"container": {"image": self.image, "args": ["plugin"]}}
        manifest = self.folder / "module.yaml"
        manifest.write_text(yaml.safe_dump(module))
        settings = {"manifests": manifest, "kubeconfig": self.kubeconfig, **variables}
        inventory = playbook.inventory_of(**{name: guest.inventory_vars() for name, guest in self.guests.items()})
        extra = {f"kernel_modules_{name}": value for name, value in settings.items()}
        extra["device_plugins_timeout"] = PATIENCE
        run = playbook.run(name, inventory, extra, folder=self.folder)
        with (self.folder / "playbooks.log").open("a") as log:
            print(run.stdout, *(task for task in run.tasks if task.result.get("changed")), sep="\n", file=log)
        return run

    def succeed(self, *args, **variables):
        run = self.play(*args, **variables)
        assert run.rc == 0, run.stdout
        return run

    def deploy(self, role, node):
        """One Pod, `role-node`, that comes back when it is evicted. A `user` requests the device."""
        container = {"name": "main", "image": self.image}
        if role == "user":
            container.update(args=["use"], resources={"limits": {kubelet.RESOURCE: 1}})
        labels = {"app": f"{role}-{node}"}
        pod = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": node}}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        body = {"metadata": {"name": labels["app"]}, "spec": spec}
        self.server.request("POST", "/apis/apps/v1/namespaces/default/deployments", body)

    def pods(self, role, node):
        selector = f"{PREFIX}/role=device-plugin" if role == "plugin" else f"app={role}-{node}"
        return self.server.request("GET", f"{PODS}?labelSelector={selector}&fieldSelector=spec.nodeName={node}")[
            "items"
        ]

    def running(self, role, node):
        def find():
            staying = (pod for pod in self.pods(role, node) if "deletionTimestamp" not in pod["metadata"])
            return next((pod["metadata"] for pod in staying if pod["status"]["phase"] == "Running"), None)

        return wait_until(find, PATIENCE, f"the {role} Pod on {node}")

    def build_seen_by(self, role, node):
        """What the device told that Pod."""
        log = "/api/v1/namespaces/{namespace}/pods/{name}/log".format(**self.running(role, node))
        return wait_until(lambda: self.server.request("GET", log), 60, log).split()[0].removeprefix("build=")

    def labels(self, node):
        return self.server.node(node)["metadata"]["labels"]

    def relabel(self, node, labels):
        self.server.request("PATCH", f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})

    def assert_in_service(self, build):
        for name, guest in self.guests.items():
            node = self.server.node(name)
            assert guest.build_id("lab_nic") == drivers.build_id(build, guest.kernel)
            assert (node["metadata"]["labels"][READY], node["metadata"]["labels"][VERSION]) == ("", build)
            assert not node["spec"].get("unschedulable")
            assert self.build_seen_by("user", name) == build


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Cluster(folder / "cluster")).start_controllers()
        registry = stack.enter_context(Registry(folder / "registry"))
        guests = {name: stack.enter_context(Guest(folder / name, name)) for name in KERNELS}
        world = World(folder, server, registry, guests)

        def join(name):
            guests[name].start_pristine(KERNELS[name])
            world.kubelets[name].join(world.image)
            world.deploy("neighbour", name)
            world.deploy("user", name)

        with ThreadPoolExecutor() as pool:
            list(pool.map(join, guests))
        yield world


@pytest.fixture
def world(lab):
    yield lab
    # pytest shows this only for a test that failed.
    with contextlib.suppress(LabError):
        print(lab.server.kubectl("get", "nodes,pods,events", "--all-namespaces"))


def test_a_pod_that_requests_the_resource_runs_and_opens_the_device(world):
    world.succeed("apply", "v1")
    world.assert_in_service("v1")
    assert all(f"{PREFIX}/drivers.lab-nic.device-plugin-ready" in world.labels(name) for name in KERNELS)


def test_a_second_apply_changes_nothing(world):
    run = world.succeed("apply", "v1")
    assert [task for task in run.tasks if task.result.get("changed")] == []


def test_a_rollout_evicts_the_user_and_not_its_neighbour_and_restores_service(world):
    neighbours = [world.running("neighbour", name)["uid"] for name in KERNELS]
    world.succeed("rollout", "v2")
    assert all(world.server.node(name)["status"]["allocatable"][kubelet.RESOURCE] == "2" for name in KERNELS)
    world.assert_in_service("v2")
    assert [world.running("neighbour", name)["uid"] for name in KERNELS] == neighbours


def test_a_bad_build_stops_at_the_canary_with_every_node_on_the_old_one(world):
    spared = [world.running(role, "two")["uid"] for role in ("user", "plugin")]
    old = world.labels("one")[VERSION]
    run = world.play("rollout", "fails")
    assert run.rc != 0 and "the device did not answer" in run.errors, run.stdout
    world.assert_in_service(old)
    assert [world.running(role, "two")["uid"] for role in ("user", "plugin")] == spared
    assert "did not answer" not in world.guests["two"].run("dmesg").stdout


def test_the_plugin_that_holds_the_module_is_stopped_first(world):
    world.server.kubectl("delete", "deployments", "--all", "--cascade=foreground")
    assert "in use" in world.guests["one"].run("rmmod lab_nic", check=False).stderr
    other = {"v1": "v2", "v2": "v1"}[world.labels("one")[VERSION]]
    world.succeed("apply", other, agent="present", agent_interval=3600)
    assert [world.build_seen_by("plugin", name) for name in KERNELS] == [other, other]


def test_the_timer_repairs_drift_and_corrects_the_label_as_the_kubelet(world):
    guest, build = world.guests["two"], world.labels("two")[VERSION]
    world.relabel("two", {READY: None, VERSION: "v0"})
    wait_until(lambda: not world.pods("plugin", "two"), PATIENCE, "the plugin to follow its label")
    guest.run(f"rmmod lab_nic && systemctl restart {TIMER}")
    wait_until(lambda: READY in world.labels("two"), PATIENCE, "the agent's label")
    assert world.labels("two")[VERSION] == world.build_seen_by("plugin", "two") == build


def test_a_plugin_does_not_start_under_a_stale_label(world):
    guest, before = world.guests["one"], world.running("plugin", "one")
    # The driver is to fail at boot, and the agent is not to correct the label just yet.
    guest.run("rm /var/lib/baremetal-kmod/objects/* && sync")
    guest.power_cut()
    guest.start(cmdline=f"systemd.mask={TIMER}")
    world.kubelets["one"].connect()

    def refused():
        events = world.server.request("GET", "/api/v1/events?fieldSelector=reason=FailedMount")["items"]
        own = (event["message"] for event in events if event["involvedObject"]["uid"] == before["uid"])
        return any("/run/baremetal-kmod-ready/drivers.lab-nic is not a file" in message for message in own)

    wait_until(refused, PATIENCE, "the kubelet to refuse the plugin")
    assert READY in world.labels("one")
    assert guest.run("pgrep --full 'lab-devic[e] plugin'", check=False).returncode == 1
    guest.run("systemctl start baremetal-kmod-agent.service")
    wait_until(lambda: READY not in world.labels("one"), PATIENCE, "the agent to take the label off")


def test_remove_leaves_no_plugin_label_timer_or_guard(world):
    delete_namespace = ("delete", "namespace", "drivers", "--dry-run=server")
    with pytest.raises(LabError, match="denied"):
        world.server.kubectl(*delete_namespace)
    world.succeed("remove", "v1", agent="present")
    world.server.kubectl(*delete_namespace)
    for name, guest in world.guests.items():
        assert guest.build_id("lab_nic") is None
        # systemd and containerd keep notes of what they ran, and clear them in their own time.
        theirs = "-path /run/systemd -prune -o -name containerd -prune -o -path /var/lib/kubelet -prune"
        found = guest.run(f"find /etc /run /var/lib {theirs} -o -name '*baremetal-kmod*' -print", check=False)
        assert found.stdout == ""
        assert guest.run("systemctl list-units --state=active --plain --no-legend '*kmod-agent*'").stdout == ""
        assert not [label for label in world.labels(name) if label.startswith(PREFIX)]
    assert world.server.request("GET", "/apis/apps/v1/daemonsets")["items"] == []

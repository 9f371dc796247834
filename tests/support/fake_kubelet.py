"""Plays the kubelet and the DaemonSet controller for fake machines, against a real API server."""

import contextlib
import threading
import urllib.error

PREFIX = "kmm.node.kubernetes.io"
RESOURCE = "example.com/nic"
READY, VERSION = f"{PREFIX}/default.lab_nic.ready", f"{PREFIX}/default.lab_nic.version.ready"
PODS = "/api/v1/namespaces/default/pods"
_PLUGIN = {f"{PREFIX}/module.name": "lab_nic", f"{PREFIX}/role": "device-plugin"}


class FakeKubelet:
    """A plugin runs where the ready label is. It, and every Pod with its resource, holds lab_nic.

    A plugin that starts on a (node, version) in `barren` finds no device. Pods in `slow` do not end.
    """

    def __init__(self, cluster, machines):
        self.cluster, self.machines = cluster, machines
        self.barren, self.slow = set(), set()
        self.log = []  # (node, what), in order
        self.most_closed = 0
        self.lock = threading.Lock()
        self._stop, self._closed, self._held = threading.Event(), set(), {}
        self._finds = {}
        self._thread = threading.Thread(target=self._play)

    def __enter__(self):
        with contextlib.suppress(urllib.error.HTTPError):
            self.cluster.request(
                "POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}}
            )
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def add_pod(self, name, node, labels=None, resource=None, owners=(), annotations=None, **spec):
        container = {"name": "c", "image": "none", "resources": {"limits": {resource: 1} if resource else {}}}
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations, "ownerReferences": list(owners)}
        body = {"metadata": metadata, "spec": {"nodeName": node, "containers": [container], **spec}}
        self.cluster.request("POST", PODS, body)
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.cluster.request("PATCH", f"{PODS}/{name}/status", {"status": running})

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.cluster.request("GET", PODS)["items"]}

    def set_status(self, node, **status):
        self.cluster.request("PATCH", f"/api/v1/nodes/{node}/status", {"status": status})

    def set_ready(self, node, ready):
        self.set_status(node, conditions=[{"type": "Ready", "status": str(ready)}])

    def story(self, node):
        return [what for where, what in self.log if where == node]

    def _play(self):
        while not self._stop.wait(0.1):
            self.step()

    def step(self):
        with self.lock:
            pods = self.pods()
            for node in self.cluster.request("GET", "/api/v1/nodes")["items"]:
                name = node["metadata"]["name"]
                if name in self.machines:
                    self._watch(name, node)
                    self._tend(name, node, {key: pod for key, pod in pods.items() if pod["spec"]["nodeName"] == name})

    def _watch(self, name, node):
        closed = bool(node["spec"].get("unschedulable") or node["spec"].get("taints"))
        if closed != (name in self._closed):
            self._closed ^= {name}
            self.log.append((name, "closed" if closed else "opened"))
        self.most_closed = max(self.most_closed, len(self._closed))

    def _template_for(self, labels):
        """The Pod metadata of the DaemonSet that selects these labels, if one has been deployed."""
        deployed = self.cluster.request("GET", "/apis/apps/v1/namespaces/default/daemonsets")["items"]
        templates = (each["spec"]["template"] for each in deployed)
        return next((one["metadata"] for one in templates if one["spec"]["nodeSelector"].items() <= labels.items()), {})

    def _tend(self, name, node, pods):
        labels, plugin = node["metadata"].get("labels") or {}, f"plugin-{name}"
        ending = [key for key, pod in pods.items() if pod["metadata"].get("deletionTimestamp")]
        ending += [plugin] if plugin in pods and READY not in labels else []
        ending = [key for key in ending if key not in self.slow]
        staying = {key: pod for key, pod in pods.items() if key not in ending}
        starting = READY in labels and plugin not in pods
        held = starting or any(key == plugin or RESOURCE in str(pod["spec"]) for key, pod in staying.items())
        if held != self._held.get(name, False) and "lab_nic" in self.machines[name].modules:
            self.machines[name].use("lab_nic", int(held))
        self._held[name] = held
        for key in ending:
            self.log.append((name, "plugin stopped" if key == plugin else f"{key} ended"))
            self.cluster.request("DELETE", f"{PODS}/{key}", {"gracePeriodSeconds": 0})
        if starting:
            owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "plugin", "uid": "1"}
            self.log.append((name, f"plugin started on {labels.get(VERSION)}"))
            self._finds[name] = (name, labels.get(VERSION)) not in self.barren
            copied = self._template_for(labels)
            own = {**_PLUGIN, **copied.get("labels", {})}
            self.add_pod(plugin, name, own, None, [owner], copied.get("annotations"), nodeSelector={READY: ""})
        serving = (starting or plugin in staying) and self._finds[name]
        if node["status"].get("allocatable", {}).get(RESOURCE, "0") != str(int(serving)):
            self.set_status(name, allocatable={RESOURCE: str(int(serving))})

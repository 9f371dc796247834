"""Counts, from outside, the nodes that are out of service at once: by the cluster's account, or by their kernel's."""

import threading

from tests.support.fake_kubelet import READY


class ClusterWatcher:
    def __init__(self, cluster, machines):
        self.cluster, self.machines = cluster, machines
        self.seen = []  # each new set of nodes that were out together
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    @property
    def most(self):
        return max(map(len, self.seen))

    def out(self):
        # A machine counts only if it has no driver both before and after the Nodes are read, so all are of one moment.
        before = self._driverless()
        nodes = self.cluster.request("GET", "/api/v1/nodes")["items"]
        closed = (
            node["metadata"]["name"]
            for node in nodes
            if node["spec"].get("unschedulable") or READY not in node["metadata"].get("labels", ())
        )
        return {*closed, *(before & self._driverless())} & self.machines.keys()

    def _driverless(self):
        return {name for name, machine in self.machines.items() if "lab_nic" not in machine.modules}

    def _watch(self):
        while not self._stop.wait(0.03):
            if [out := self.out()] != self.seen[-1:]:
                self.seen.append(out)

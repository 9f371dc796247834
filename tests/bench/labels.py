"""`node_sync` against a real API server, once for the whole play."""

import json
import sys
from functools import reduce
from operator import or_

from tests.bench import stock
from tests.bench.harness import Figure, median
from tests.lab import playbook
from tests.lab.cluster import Cluster
from tests.lab.host import LabError
from tests.support.api_counts import api_requests, writes
from tests.support.nodes import add_real_sized_nodes

DRIVERS = ("nic", "gpu", "accel")
PAGE = 500


class Labels:
    def __init__(self, bench, count, real_size):
        self.bench, self.names = bench, [f"node-{number:05}" for number in range(count)]
        self.cluster = bench.start(Cluster(bench.folder / ("large" if real_size else "small")))
        self.real_size = real_size

    def sync_new_nodes(self):
        self.cluster.request("DELETE", "/api/v1/nodes")
        if self.real_size:
            add_real_sized_nodes(self.cluster, self.names)
        else:
            for name in self.names:
                self.cluster.add_node(name)
        return self.sync()[0]

    def play(self, task, env=None):
        """Its cost, and what it asked of the server."""
        inventory = playbook.inventory_of(**dict.fromkeys(self.names))
        before = api_requests(self.cluster)
        cost = self.bench.play([{"hosts": "all", "gather_facts": False, "tasks": [task]}], inventory, env=env)
        return cost, api_requests(self.cluster) - before

    def sync(self):
        drivers = [{"name": name, "ready": True, "running": {"version": "1"}} for name in DRIVERS]
        nodes = self.bench.folder / "nodes.json"
        nodes.write_text(json.dumps([{"node_name": name, "drivers": drivers} for name in self.names]))
        options = {"nodes": f"{{{{ lookup('file', '{nodes}') | from_json }}}}", "kubeconfig": self.cluster.kubeconfig}
        done = self.play({"baremetal.kmod.node_sync": options, "run_once": True})
        if "kmm.node.kubernetes.io/default.gpu.ready" not in self.cluster.node(self.names[-1])["metadata"]["labels"]:
            raise LabError("node_sync left a Node without its label")
        return done

    def floor(self):
        return self.play({"ansible.builtin.debug": {}, "run_once": True})[0]


def labels(bench):
    few, many = bench.size("few", 100), bench.size("many", 1000)
    lab = Labels(bench, few, real_size=False)
    before = [lab.sync_new_nodes() for _ in range(2)]
    task = stock.label_task(DRIVERS, lab.cluster.kubeconfig, sys.executable)
    slow, _ = lab.play(task, stock.environment())
    first = median([*before, *(lab.sync_new_nodes() for _ in range(3))])
    crowd = Labels(bench, many, real_size=True)
    crowd_first = crowd.sync_new_nodes()
    # In turns, since a shared machine's speed drifts.
    turns = [(lab.sync(), crowd.sync()) for _ in range(bench.size("runs", 7))]
    small, large = (median(cost for cost, _ in runs) for runs in zip(*turns, strict=True))
    floor, large_floor = lab.floor(), crowd.floor()
    asked = reduce(or_, (requests for _, (_, requests) in turns))  # the most of each kind
    yield Figure(
        f"`node_sync`, {few:,} hosts, real API server",
        f"{slow.seconds / first.seconds:.1f}x faster: {first.seconds:.1f} s to label all and record "
        f"{few * len(DRIVERS)} events; {small.seconds:.1f} s with no change",
        "at least 20x faster",
        slow.seconds >= 20 * first.seconds,
        f"{slow.seconds:.0f} s to label all, with no events",
        f"{floor.seconds:.2f} s  Ansible, for a play of one `debug` task\n"
        f"{small.seconds - floor.seconds:.2f} s  import the libraries, list and compare\n"
        f"{first.seconds - small.seconds:.2f} s  two patches and three events for each Node",
    )
    peak, pages = max(crowd_first.mebibytes, large.mebibytes), asked.pop("LIST nodes", 0)
    yield Figure(
        f"`node_sync`, {many:,} Nodes of real size, no change",
        f"{large.seconds / small.seconds:.2f}x of {few:,} hosts ({large.seconds:.1f} s), {pages} pages, "
        f"{writes(asked)} writes, {peak:.0f} MiB; {crowd_first.seconds:.0f} s to label all",
        f"one paged, metadata-only list, no write, within 2x of {few:,} hosts, under 150 MiB a process",
        not asked and pages <= many // PAGE + 1 and large.seconds <= 2 * small.seconds and peak < 150,
        profile=f"{large_floor.seconds:.2f} s  Ansible, for a play of one `debug` task\n"
        f"{large.seconds - large_floor.seconds:.2f} s  the task, with {large.cpu - large_floor.cpu:.2f} s of CPU; "
        f"the rest is the API server\nother requests: {dict(asked)}",
    )


ROWS = {"labels": labels}

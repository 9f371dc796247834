"""`apply` with nothing to change, on many hosts: local connections that run the real node code on fake roots."""

import re
import statistics
from pathlib import Path

from tests.bench import stock
from tests.bench.harness import Figure
from tests.lab.cluster import Cluster
from tests.lab.host import LabError
from tests.support.api_counts import api_requests, writes
from tests.support.machine import KERNEL, Machine
from tests.support.nodes import add_real_sized_nodes
from tests.support.rig import write_tree

FLAT = 1.1  # two runs of one play differ by up to a tenth
TIMED = {"ANSIBLE_CALLBACK_PLUGINS": Path(__file__).with_name("callbacks")}


class Fleet:
    """A run with nothing to change only reads, so the hosts share one root. Each has a Node of its own."""

    def __init__(self, bench, name, count):
        self.bench, self.names = bench, [f"node-{number:05}" for number in range(count)]
        self.cluster = bench.start(Cluster(bench.folder / f"{name}-cluster"))
        self.machine = Machine.create(bench.folder / f"{name}-root")
        self.connection = self.machine.host_variables()
        source = {"image": f"{bench.registry.address}/nic:$KERNEL_FULL_VERSION", "registry_tls": {"insecure": True}}
        drivers = [{"name": name, "version": "v1", **source} for name in ("lab_nic", "lab_aux", "lab_solo")]
        drivers[0]["firmware"] = "/firmware"
        self.variables = {"kernel_modules_list": drivers, "kernel_modules_kubeconfig": self.cluster.kubeconfig}
        self._bring_up()

    def play(self, plays, names=None):
        inventory = {"all": {"hosts": dict.fromkeys(names or self.names), "vars": self.connection}}
        return self.bench.play(plays, inventory, self.variables, TIMED)

    def _bring_up(self):
        """Brings the first Node up by `apply`, and the others by the role's own later tasks, which is far quicker."""
        add_real_sized_nodes(self.cluster, self.names)
        copies = (
            "[{% for name in names %}{{ result.node | combine({'host': name, 'node_name': name}) | to_json }}"
            "{{ '' if loop.last else ',' }}{% endfor %}]"
        )
        cluster = {"kubeconfig": "{{ kernel_modules_kubeconfig }}"}
        nodes = {"nodes": "{{ copies if copies is not string else copies | from_json }}", **cluster}
        tasks = [
            {"baremetal.kmod.kmod": {"from_variables": "kernel_modules"}},
            {"baremetal.kmod.kmod": {"from_variables": "kernel_modules"}, "register": "result"},
            {"baremetal.kmod.node_sync": nodes},
            {"baremetal.kmod.device_plugin": {"drivers": "{{ kernel_modules_list }}", **nodes}},
        ]
        variables = {"names": self.names, "copies": copies}
        self.play([{"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}], self.names[:1])

    def apply(self):
        self.machine.take_executions()
        asked, fetched = api_requests(self.cluster), self.bench.registry.requests()
        apply = self.play("apply")
        counts = self.machine.take_executions(), writes(api_requests(self.cluster) - asked)
        if counts != (len(self.names), 0) or self.bench.registry.requests() != fetched:
            raise LabError(f"apply had work to do; executions and writes: {counts}\n{apply.output[-2000:]}")
        return apply


def where(count, ping, apply):
    tasks = re.findall(r"^took +([\d.]+) s  (.*)", apply.output, re.M)
    lines = [f"{float(seconds) / count * 1000:6.0f} ms a host  {name[:70]}" for seconds, name in tasks]
    totals = [
        f"{name}: {cost.seconds / count * 1000:.0f} ms and {cost.cpu / count * 1000:.0f} ms of CPU a host, "
        f"{cost.mebibytes:.0f} MiB"
        for name, cost in (("ping", ping), ("apply", apply))
    ]
    return "\n".join([f"{count:,} hosts", *totals, *lines])


def fleet(bench):
    few, many = bench.size("few", 100), bench.size("many", 1000)
    bench.registry.push(write_tree(bench.folder / "tree", "v1"), f"nic:{KERNEL}")
    small, large = Fleet(bench, "small", few), Fleet(bench, "large", many)
    small_ping, ping = small.play(stock.PING), large.play(stock.PING)
    # A shared machine's speed drifts over minutes, so the short runs stand on both sides of the long one.
    first, second, apply, third, fourth = (one.apply() for one in (small, small, large, small, small))
    short = sorted(cost.seconds / few for cost in (first, second, third, fourth))
    before, after = statistics.mean(short), apply.seconds / many
    yield Figure(
        f"No-change `apply`, {many:,} hosts (local connections, fake roots)",
        f"{apply.seconds / ping.seconds:.2f}x ping ({apply.seconds:.0f} s and {ping.seconds:.0f} s); "
        f"{before * 1000:.0f} ms a host at {few:,} ({short[0] * 1000:.0f} to {short[-1] * 1000:.0f}), "
        f"{after * 1000:.0f} ms at {many:,}; "
        f"{apply.cpu / many * 1000:.0f} ms of CPU a host, {apply.mebibytes:.0f} MiB",
        f"at most 2x ping; cost per host flat from {few:,} to {many:,}",
        apply.seconds <= 2 * ping.seconds and after <= FLAT * before,
        profile=f"{where(few, small_ping, second)}\n\n{where(many, ping, apply)}",
    )


ROWS = {"fleet": fleet}

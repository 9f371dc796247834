"""Guests, a registry and a cluster that belong together, with an inventory. They live in one folder."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab import cluster, drivers
from tests.lab.guest import Guest
from tests.lab.host import LabError, call, stop_daemons
from tests.lab.registry import Registry


class Fleet:
    """What one process starts, another can use and stop through `Fleet(folder)`."""

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.inventory = self.folder / "inventory.json"
        self.kubeconfig = self.folder / "cluster/kubeconfig"

    def up(self, nodes):
        """Start everything. `nodes` maps each name to a kernel and an SSH user."""
        if self.folder.exists():
            raise LabError(f"there is already a lab in {self.folder}; take it down first")
        try:
            variables = {
                "kernel_modules_cache_dir": str(self.folder / "images"),
                "kernel_modules_kubeconfig": str(self.kubeconfig),
                "lab_folder": str(self.folder),
                "lab_registry": Registry(self.folder / "registry").start().address,
            }
            hosts = {}
            for name, (kernel, user) in nodes.items():
                hosts[name] = Guest(self.folder / "guests" / name, name).start_pristine(kernel).inventory_vars(user)
            server = cluster.Cluster(self.kubeconfig.parent).start()
            for name in nodes:
                server.add_node(name, labels={"kubernetes.io/os": "linux", "kubernetes.io/hostname": name})
            self.inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}, indent=2))
        except BaseException:
            self.down()
            raise
        return self

    def down(self):
        for guest in self.guests.values():
            guest.power_cut()
        stop_daemons(self.folder)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def guests(self) -> dict[str, Guest]:
        return {file.parent.name: Guest(file.parent) for file in sorted(self.folder.glob("guests/*/guest.json"))}

    @property
    def registry(self) -> Registry:
        address = json.loads(self.inventory.read_text())["all"]["vars"]["lab_registry"]
        return Registry(self.folder / "registry", port=int(address.rpartition(":")[2]))

    def publish(self, variant, prefix):
        """Push one image for each kernel, named as `prefix` and then `${KERNEL_FULL_VERSION}`."""
        for modules in (drivers.tree(variant) / "opt/lib/modules").iterdir():
            self.registry.push(drivers.tree(variant, modules.name), prefix + modules.name.replace("+", "_"))

    def swap_kernels(self):
        """Reboot every guest into the kernel that it does not run."""

        def swap(guest):
            guest.reboot(next(release for release in guest.kernels if release != guest.kernel))

        with ThreadPoolExecutor() as pool:
            list(pool.map(swap, self.guests.values()))

    def kubectl(self, *args) -> str:
        own = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "kubectl-cache"]
        return call(cluster.programs()["kubectl"], *own, *args)

    def labels(self, name) -> dict[str, str]:
        return json.loads(self.kubectl("get", "node", name, "--output=json"))["metadata"]["labels"]

"""`make demo`: Debian's v4l2loopback, from a KMM manifest and an image, on a throwaway node."""

import shlex
import subprocess
import tempfile
from pathlib import Path

from tests.lab import cluster, disk, drivers, playbook
from tests.lab.fleet import Fleet
from tests.lab.host import ROOT, LabError, step

EXAMPLE = ROOT / "examples/v4l2loopback.yaml"
NODE = "edge-1"


def run():
    cluster.programs()
    disk.image()
    with step("Building Debian's v4l2loopback for both of the node's kernels"):
        drivers.tree("v4l2loopback")
    with tempfile.TemporaryDirectory(prefix="kmod-demo-") as scratch:
        fleet = Fleet(Path(scratch, "lab"))
        try:
            with step("Starting a node, a registry and a cluster"):
                fleet.up({NODE: ("6.1", "ops")})
                fleet.publish("v4l2loopback", "v4l2loopback:")
            _tour(fleet)
        finally:
            with step("Cleaning up"):
                fleet.down()


def _tour(fleet):
    with step(f"Applying {EXAMPLE.relative_to(ROOT)}, with the lab's registry in place of registry.example.com"):
        manifest = EXAMPLE.read_text().replace("registry.example.com", fleet.registry.address)
        (fleet.folder / EXAMPLE.name).write_text(manifest)
        _play(fleet, "apply")
    with step("Asking for the status"):
        _play(fleet, "status")
    for command in ("ls -l /dev/video0", "cat /sys/class/video4linux/video0/name"):
        print(f"\n{NODE}# {command}\n{fleet.guests[NODE].run(command).stdout}", end="")
    for words in (["get", "node", NODE, "--show-labels"], ["events", "--all-namespaces"]):
        print(f"\n$ kubectl {shlex.join(words)}\n{fleet.kubectl(*words)}", end="")
    print(flush=True)


def _play(fleet, name):
    manifests = f"kernel_modules_manifests={EXAMPLE.name}"
    argv = ["ansible-playbook", "-i", fleet.inventory.name, f"baremetal.kmod.{name}", "-e", manifests]
    print(f"$ {shlex.join(argv)}", flush=True)
    variables = {**playbook.environment(fleet.folder), "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml"}
    # Ansible refuses to start on a non-blocking standard input, which some terminals leave behind.
    if subprocess.run(argv, cwd=fleet.folder, env=variables, stdin=subprocess.DEVNULL).returncode:
        raise LabError(f"baremetal.kmod.{name} failed")

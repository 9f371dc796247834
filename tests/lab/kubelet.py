"""Makes a guest a Kubernetes node: a kubelet with containerd, laid out as kubeadm does, and an image for its Pods."""

import base64
import functools
import io
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import zstandard

from tests.lab import cluster, debian
from tests.lab.host import cached, call, free_port, wait_until

FILES = Path(__file__).with_name("kubelet-files")
PLUGIN = Path(__file__).with_name("device-plugin.c")
RESOURCE = "example.com/lab-nic"
# crun does the work of runc at a fraction of its cost under emulation.
_PACKAGES = ("containerd", "crun", "libyajl2", "containernetworking-plugins", "libnghttp2-dev")
_PROGRAMS = (
    *("usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/crun"),
    "usr/lib/x86_64-linux-gnu/libyajl.so.2",
    *(f"usr/lib/cni/{name}" for name in ("loopback", "ptp", "host-local")),
)


@functools.cache
def software() -> Path:
    """A folder with node.tar.zst, the programs that a guest gains, and lab-device, the program of the image."""
    kubelet = cluster.program("kubelet")

    def build(folder):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            root = unpack(Path(scratch))
            members = {**{name: root / name for name in _PROGRAMS}, "usr/bin/kubelet": kubelet}
            _pack(folder / "node.tar.zst", members)
            library = root / "usr/lib/x86_64-linux-gnu/libnghttp2.a"
            flags = ["-static", "-Os", "-s", "-Wall", f"-I{root}/usr/include"]
            call("gcc-12", *flags, PLUGIN, library, "-o", folder / "lab-device")

    recipe = [PLUGIN, *_PACKAGES, *_PROGRAMS, call(kubelet, "--version")]
    return cached("kubelet", recipe, build, "Downloading containerd, and building the device plugin")


@functools.cache
def runtime_software() -> Path:
    """An archive of containerd and ctr alone, for a guest that runs no kubelet."""
    programs = ("usr/bin/containerd", "usr/bin/ctr")

    def build(folder):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            root = unpack(Path(scratch), ["containerd"])
            _pack(folder / "runtime.tar.zst", {name: root / name for name in programs})

    return cached("containerd", programs, build, "Downloading containerd") / "runtime.tar.zst"


def install(guest, archive):
    guest.put(archive, "/run/node.tar.zst")
    guest.run("tar -C / -x --no-same-owner -f /run/node.tar.zst && rm /run/node.tar.zst", timeout=300)


def _pack(path, members):
    with zstandard.open(path, "wb") as packed, tarfile.open(fileobj=packed, mode="w|", dereference=True) as archive:
        for name, source in members.items():
            archive.add(source, name)


def unpack(folder, packages=_PACKAGES):
    apt = debian._private_apt(folder)
    call("apt-get", *apt, "update", "--error-on=any")
    call("apt-get", *apt, "download", *packages, cwd=folder)
    for archive in folder.glob("*.deb"):
        call("dpkg-deb", "--extract", archive, folder / "root")
    return folder / "root"


def publish_image(registry) -> str:
    """The image of the device plugin, of its users and of every sandbox; device-plugin.c lists its arguments."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(software() / "lab-device", "lab-device")
    registry.push_layers({"amd64": [layer.getvalue()]}, "lab-device:1", config={"Entrypoint": ["/lab-device"]})
    return f"{registry.address}/lab-device:1"


class Kubelet:
    """The guest reaches the API server and the registry, and the API server the kubelet, through SSH."""

    def __init__(self, guest, server, registry):
        self.guest, self.server, self.registry = guest, server, registry
        self.port = free_port()

    def join(self, image):
        addresses = [{"type": "ExternalDNS", "address": "localhost"}, {"type": "InternalIP", "address": "10.0.2.15"}]
        node = {"metadata": {"name": self.guest.name}, "status": {"addresses": addresses}}
        self.server.request("POST", "/api/v1/nodes", node)
        self.guest.put(self._configuration(image), "/")
        self.guest.run("sysctl --load /etc/sysctl.d/lab.conf")
        install(self.guest, software() / "node.tar.zst")
        self.connect()
        self.guest.run("systemctl enable --now kubelet", timeout=300)
        wait_until(self._is_ready, 300, f"the kubelet of {self.guest.name}")

    def connect(self):
        """Needed again after each boot. The tunnels end with the guest."""
        self.guest.forward(inward=[self.port], outward=[self.server.port, self.registry.port])

    def _is_ready(self):
        conditions = self.server.node(self.guest.name)["status"].get("conditions", [])
        return any((one["type"], one["status"]) == ("Ready", "True") for one in conditions)

    def _configuration(self, image):
        folder = shutil.copytree(FILES, self.guest.folder / "kubelet-files")
        authority = base64.b64encode(self.server.ca_cert.read_bytes()).decode()
        values = {"@IMAGE@": image, '"@PORT@"': str(self.port), "@SERVER@": self.server.url, "@AUTHORITY@": authority}
        for file in filter(Path.is_file, folder.rglob("*")):
            file.write_text(re.sub("|".join(values), lambda found: values[found[0]], file.read_text()))
        for path, text in {
            "var/lib/kubelet/pki/kubelet-client-current.pem": self.server.node_credential(self.guest.name),
            "etc/kubernetes/pki/clients.crt": self.server.client_cert.read_text(),
        }.items():
            (folder / path).parent.mkdir()
            (folder / path).write_text(text)
        return folder

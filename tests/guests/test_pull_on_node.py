"""`pull: node` with a real containerd. The image's own registry is a closed port, and only a mirror answers."""

import base64
import json
import subprocess

import pytest

from tests.guests.direct import device
from tests.lab import drivers, kubelet, playbook
from tests.lab.host import free_port
from tests.lab.registry import Registry

USER, PASSWORD = "puller", "correct-horse-battery"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
CTR = "ctr --namespace=k8s.io"


@pytest.fixture
def mirror(tmp_path, guest):
    with Registry(tmp_path / "mirror", users={USER: PASSWORD}) as registry:
        for build in ("v1", "v2"):
            tree = tmp_path / build
            subprocess.run(["cp", "-r", drivers.tree(build, "6.1"), tree], check=True)
            subprocess.run(["xz", *tree.rglob("lab_core.ko")], check=True)
            registry.push(tree, f"nic:{build}")
        kubelet.install(guest, kubelet.runtime_software())
        guest.put(kubelet.FILES / "etc/systemd/system/containerd.service", "/etc/systemd/system/containerd.service")
        guest.forward(outward=[registry.port])
        yield registry


def configure(guest, tmp_path, files):
    for path, text in files.items():
        (tmp_path / "settings").write_text(text)
        guest.put(tmp_path / "settings", path)
    guest.run("systemctl restart containerd", timeout=300)


@pytest.mark.slow
def test_the_node_pulls_through_its_own_mirror(guest, controller, mirror, tmp_path):
    origin = f"127.0.0.1:{free_port()}"
    start = f"version = 2\n[{CRI}.containerd]\ndiscard_unpacked_layers = true\n"

    def nic(build):
        image = f"{origin}/nic:{build}"
        return {"name": "lab_nic", "image": image, "firmware": "/firmware", "pull": "node", "persistent": False}

    # The mirror and its login are in containerd's config.toml.
    settings = (
        f'[{CRI}.registry.mirrors."{origin}"]\nendpoint = ["http://{mirror.address}"]\n'
        f'[{CRI}.registry.configs."{mirror.address}".auth]\nusername = "{USER}"\npassword = "{PASSWORD}"\n'
    )
    configure(guest, tmp_path, {"/etc/containerd/config.toml": start + settings})
    controller.link.send = lambda file: pytest.fail("files crossed the link")
    controller.succeed(nic("v1"))
    assert guest.build_id("lab_nic") == drivers.build_id("v1", "6.1")
    assert device(guest).startswith("build=v1 core=v1 firmware=fw-v1")
    assert "GET /v2/nic/blobs" in " ".join(mirror.requests())

    # Now the mirror is in a hosts.toml, and the node has no login of its own.
    hosts = f'[host."http://{mirror.address}"]\ncapabilities = ["pull", "resolve"]\n'
    settings = f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d"\n'
    files = {"/etc/containerd/config.toml": start + settings, f"/etc/containerd/certs.d/{origin}/hosts.toml": hosts}
    configure(guest, tmp_path, files)
    refused = controller.apply(nic("v2"))
    assert refused.failed and "with the node's containerd: failed to pull" in refused.message, refused.message
    assert f'"{origin}/nic:v2"' in refused.message and "Nothing was changed" in refused.message
    assert guest.build_id("lab_nic") == drivers.build_id("v1", "6.1")

    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    config = json.dumps({"auths": {origin: {"auth": login}}})
    secret = {"kind": "Secret", "metadata": {"name": "login"}, "stringData": {".dockerconfigjson": config}}
    (tmp_path / "secret.json").write_text(json.dumps(secret))
    variables = {
        "kernel_modules_manifests": tmp_path / "secret.json",
        "kernel_modules_list": [{**nic("v2"), "pull": None, "pull_secret": "login"}],
        "kernel_modules_pull": "node",
    }
    run = playbook.run("apply", playbook.inventory_of(node=guest.inventory_vars("ops")), variables, args=["-vvv"])
    assert run.rc == 0, run.errors
    assert device(guest).startswith("build=v2 core=v2 firmware=fw-v2")
    logs = run.stdout + guest.run("journalctl --no-pager").stdout
    assert PASSWORD not in logs and login not in logs
    left = guest.run(f"cat /proc/mounts; ls /run /var/lib; {CTR} snapshots list; {CTR} leases list").stdout
    assert "baremetal-kmod.image" not in left and "baremetal-kmod-pulled" not in left

    guest.run("systemctl stop containerd")
    controller.succeed(nic("v2"), state="previous")
    assert device(guest).startswith("build=v1 core=v1 firmware=fw-v1")

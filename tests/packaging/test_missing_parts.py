"""A controller that lacks the optional libraries and programs."""

import json
import os
from pathlib import Path

import pytest

from tests.lab.registry import Registry
from tests.support.machine import KERNEL
from tests.support.rig import Rig

LIBRARIES = ("kubernetes", "jmespath", "re2", "cryptography", "zstandard")
PROGRAMS = ("skopeo", "buildah")


def lacking(controller, folder, hidden):
    """Variables under which those cannot be imported or found."""
    (folder / "site").mkdir()
    libraries = dict.fromkeys(name for name in hidden if name in LIBRARIES)
    (folder / "site/sitecustomize.py").write_text(f"import sys\nsys.modules.update({libraries!r})\n")
    (folder / "bin").mkdir()
    places = reversed([controller.programs, *map(Path, os.defpath.split(os.pathsep))])
    for name, program in {file.name: file for place in places for file in place.iterdir()}.items():
        if name not in hidden:
            (folder / "bin" / name).symlink_to(program)
    return {"PYTHONPATH": str(folder / "site"), "PATH": str(folder / "bin")}


def apply(controller, folder, rigs, desired_drivers, hidden):
    """Each host's error."""
    hosts = {name: {**rigs[name].machine.host_variables(), **variables} for name, variables in desired_drivers.items()}
    words = ("-e", "kernel_modules_report=report.json", "--forks=2")
    _, said = controller.play("baremetal.kmod.apply", folder, hosts, *words, env=lacking(controller, folder, hidden))
    assert "Traceback" not in said and (folder / "report.json").exists(), said
    return {node["host"]: node["message"] for node in json.loads((folder / "report.json").read_text())["nodes"]}


def driver(entry, **variables):
    return {"kernel_modules_list": [entry], **variables}


def test_with_none_of_them_a_folder_loads_and_each_feature_says_what_to_install(oldest, cluster, tmp_path):
    rigs = {name: Rig(tmp_path / name) for name in ("plain", "kubernetes", "jmespath", "re2", "zstandard", "skopeo")}
    nic = rigs["plain"].nic("v1")
    (tmp_path / "nic.tar.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(100))
    desired_drivers = {
        "plain": driver(nic),
        "kubernetes": driver(nic, kernel_modules_kubeconfig=cluster.kubeconfig),
        "jmespath": driver({**nic, "hardware": "pci"}),
        "re2": driver({"name": "lab_nic", "mappings": [{"regexp": "^6", "path": nic["path"]}]}),
        "zstandard": driver({**nic, "path": "nic.tar.zst"}),
        "skopeo": driver({"name": "lab_nic", "image": "127.0.0.1:1/nic:1"}),
    }
    errors = apply(oldest, tmp_path, rigs, desired_drivers, LIBRARIES + PROGRAMS)
    assert [name for name, rig in rigs.items() if "lab_nic" in rig.machine.modules] == ["plain"], errors
    assert not errors.pop("plain")
    for name, error in errors.items():
        advice = (
            "install the skopeo package" if name == "skopeo" else f"pip install {name.replace('re2', 'google-re2')}"
        )
        # Both the driver and the Node's labels need the cluster, and each says so.
        assert [advice in line for line in error.splitlines()] == [True] * (2 if name == "kubernetes" else 1), error


@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_building_and_signing_say_what_to_install(age, request, tmp_path):
    rigs = {name: Rig(tmp_path / name) for name in ("cryptography", "buildah", "builder")}
    (tmp_path / "Dockerfile").write_text("FROM scratch\n")
    for name in ("key", "cert"):
        (tmp_path / name).write_text("never parsed")
    with Registry(tmp_path / "registry") as registry:
        registry.push(rigs["buildah"].tree("v1"), "unsigned:1")
        plain = {"insecure": True}
        entry = {"name": "lab_nic", "image": f"{registry.address}/nic:{KERNEL}", "registry_tls": plain}
        sign = {"unsigned_image": f"{registry.address}/unsigned:1", "unsigned_image_registry_tls": plain}
        build = {"dockerfile": "Dockerfile"}
        desired_drivers = {
            "cryptography": driver({**entry, "sign": {**sign, "key": "key", "cert": "cert"}}),
            "buildah": driver({**entry, "image": f"{entry['image']}-here", "build": build}),
            "builder": driver(
                {**entry, "image": f"{entry['image']}-there", "build": build}, kernel_modules_builder="buildah"
            ),
        }
        errors = apply(request.getfixturevalue(age), tmp_path, rigs, desired_drivers, ("cryptography", "buildah"))
    for name, error in errors.items():
        advice = "pip install cryptography" if name == "cryptography" else "install the buildah package"
        assert advice in error and "\n" not in error, error
    assert len(errors) == len(rigs)

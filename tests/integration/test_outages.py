"""A registry that fails says nothing of an image: no job takes that for a missing kernel or a damaged layer."""

import json
import re

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Bundle
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildTarget
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.job import build_images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.bundle.job import Gatherer, write_bundles
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.preflight import Demands, Preflight

from tests.support.machine import KERNEL, NEXT_KERNEL
from tests.support.proxy import Proxy
from tests.support.rig import write_tree

ELSEWHERE = "6.9.0-1-amd64"


@pytest.fixture(scope="module")
def next_layer(registry, tmp_path_factory):
    """The digest of the layer that only the next kernel needs."""
    folder = tmp_path_factory.mktemp("trees")
    registry.push(write_tree(folder / "misbuilt", "v1", [ELSEWHERE], vermagic=f"{KERNEL} SMP"), f"nic:{ELSEWHERE}")
    registry.push(write_tree(folder / "now", "v1", [KERNEL]), f"nic:{KERNEL}")
    digest = registry.push(write_tree(folder / "next", "v1", [NEXT_KERNEL]), f"nic:{NEXT_KERNEL}".replace("+", "_"))
    return json.loads(registry.blob_file(digest).read_text())["layers"][0]["digest"]


@pytest.fixture
def proxy(registry, next_layer):
    with Proxy(registry) as proxy:
        proxy.at = next_layer
        yield proxy


def nic(proxy, tag="$KERNEL_FULL_VERSION"):
    image = f"{proxy.address}/nic:{tag}"
    return {"name": "lab_nic", "image": image, "firmware": "/firmware", "registry_tls": {"insecure": True}}


def bundle(build_lab, entry, installed, cache):
    image_builder, spec = build_lab.image_builder(entry, cache=cache)
    targets = [BuildTarget(spec.drivers[0], kernel, "x86_64", kernel == KERNEL) for kernel in (KERNEL, installed)]
    gatherer, parts = Gatherer(spec, image_builder), build_lab.folder / f"parts-{cache}"
    gatherer.gather(targets, build_lab.folder / "drivers.tar", "edge", parts)
    write_bundles(parts, build_lab.folder / "work", dry=False)
    return gatherer.warnings


@pytest.mark.parametrize(("fault", "said"), [("cut", "broke off the transfer"), (403, "refused access")])
def test_a_registry_that_fails_in_mid_image_leaves_the_complete_bundle(build_lab, proxy, fault, said):
    assert not bundle(build_lab, nic(proxy), NEXT_KERNEL, "first")
    complete, proxy.fault = (build_lab.folder / "drivers.tar").read_bytes(), fault
    with pytest.raises(KmodError, match=f"for {re.escape(NEXT_KERNEL)}.*{said}") as caught:
        bundle(build_lab, nic(proxy), NEXT_KERNEL, "second")
    assert "publish the image again" not in str(caught.value)
    assert (build_lab.folder / "drivers.tar").read_bytes() == complete


@pytest.mark.parametrize(
    ("tag", "installed", "said"),
    [
        ("$KERNEL_FULL_VERSION", "7.0.0-1-amd64", "no such image"),
        ("$KERNEL_FULL_VERSION", ELSEWHERE, "vermagic"),
        (KERNEL, NEXT_KERNEL, "it has no modules for kernel"),
    ],
)
def test_an_installed_kernel_that_is_known_to_have_no_image_is_left_out(build_lab, proxy, tag, installed, said):
    (warning,) = bundle(build_lab, nic(proxy, tag), installed, "cache")
    assert f"{installed} is left out" in warning and said in warning
    (member,) = Bundle(build_lab.folder / "drivers.tar", build_lab.folder / "work").index.drivers
    assert [kit.kernel for kit in member.payloads] == [KERNEL]


def test_staging_tells_of_the_outage(build_lab, proxy, rig):
    rig.machine.install_kernel(NEXT_KERNEL)
    proxy.fault = "cut"
    outcome = build_lab.apply(rig, nic(proxy))
    assert not outcome.failed, outcome.message
    assert [NEXT_KERNEL in line and "broke off the transfer" in line for line in outcome.warnings] == [True]


@pytest.mark.parametrize(("fault", "at"), [("cut", "/blobs/"), (404, "/v2/"), (503, "/manifests/")])
def test_preflight_blames_the_registry(build_lab, proxy, fault, at):
    proxy.fault, proxy.at = fault, at
    image_builder, spec = build_lab.image_builder(nic(proxy))
    (cell,) = Preflight(spec, image_builder, Demands()).of_kernels([KERNEL]).matrix.cells
    assert (cell.state, cell.check) == ("failed", "registry"), cell.reason


def test_a_proxy_that_answers_404_to_everything_starts_no_build(build_lab, proxy):
    proxy.fault, proxy.at = 404, "/v2/"
    image_builder, spec = build_lab.image_builder(build_lab.entry(image=f"{proxy.address}/nic:{KERNEL}"))
    found = build_images(image_builder, [BuildTarget(spec.drivers[0], KERNEL, "x86_64")], skip_unmapped=False)
    assert (found.rows[0]["state"], build_lab.builds) == ("failed", [])
    assert "the registry is unreachable" in found.errors[0]

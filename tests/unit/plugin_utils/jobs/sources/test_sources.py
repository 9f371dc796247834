"""Which source the input asks for, and that one new class serves every job."""

from dataclasses import replace

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._payloads.tree import NotInImageError
from ansible_collections.baremetal.kmod.plugins.module_utils._store.state import Build
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.errors import OtherKernelError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs import sources
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildTarget, listed_targets
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.job import build_images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.pipeline import check_fit
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.preflight import Demands, Preflight
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source

from tests.support.machine import KERNEL, NEXT_KERNEL
from tests.support.rig import Rig, image_builder_in
from tests.support.site import bundle_of

IMAGE = "127.0.0.1:1/nic:1"
RECIPE = {"source": "src"}


def loaded(folder, entry):
    spec = _spec.load(None, [entry], None, [folder])
    return spec, image_builder_in(folder, spec, Images(folder / "cache"))


@pytest.mark.parametrize(
    ("fields", "from_hub", "kind"),
    [
        ({}, False, "InTreeModules"),
        ({"path": "/drivers"}, False, "LocalFiles"),
        ({"image": "oci:/drivers:1"}, True, "LocalFiles"),
        ({"image": IMAGE}, False, "RegistryImage"),
        ({"image": IMAGE, "build": RECIPE}, False, "BuiltImage"),
        ({"image": IMAGE, "build": RECIPE, "pull_policy": "Never"}, False, "RegistryImage"),
        ({"image": IMAGE}, True, "PinnedImage"),
        ({"image": f"{IMAGE}@sha256:{'a' * 64}"}, True, "RegistryImage"),
    ],
)
def test_the_input_picks_the_source(tmp_path, fields, from_hub, kind):
    spec, image_builder = loaded(tmp_path, {"name": "nic", **fields})
    driver = replace(spec.drivers[0], cluster_selector={} if from_hub else None)
    assert type(sources.source_for(BuildTarget(driver, KERNEL, "x86_64"), image_builder)).__name__ == kind


def test_one_new_class_serves_apply_build_preflight_and_bundle(tmp_path, monkeypatch):
    rig = Rig(tmp_path)

    class Elsewhere(sources.PayloadSource):
        def applies(self):
            return self.location.path == "/nowhere"

        def payload(self, location, modules):
            return super().payload(Source(path=str(rig.tree("v7"))), modules)

    monkeypatch.setattr(sources, "SOURCES", (Elsewhere, *sources.SOURCES))
    entry = {"name": "lab_solo", "path": "/nowhere"}
    spec, image_builder = loaded(tmp_path, entry)
    assert [driver.state for driver in rig.apply(entry).drivers] == ["loaded"]
    assert build_images(image_builder, listed_targets(spec, KERNEL), False).rows[0]["state"] == "present"
    assert Preflight(spec, image_builder, Demands()).of_kernels(KERNEL).matrix.cells[0].state == "passed"
    assert list(bundle_of(rig, entry).index.drivers[0].payloads[0].modules) == ["lab_solo"]


def test_files_for_another_kernel_are_told_from_other_lacks_by_the_errors_type(tmp_path):
    images, tree = Images(tmp_path / "cache"), Source(path=str(Rig(tmp_path).tree("v1", kernels=(KERNEL,))))
    build = Build(payload=images.payload(tree, KERNEL, "x86_64", ["lab_solo"]))

    def kind_of_error(call, *arguments):
        with pytest.raises(NotInImageError) as raised:
            call(*arguments)
        return raised.type

    assert kind_of_error(images.payload, tree, NEXT_KERNEL, "x86_64", ["lab_solo"]) is OtherKernelError
    assert kind_of_error(check_fit, build, NEXT_KERNEL, "x86_64") is OtherKernelError
    assert kind_of_error(images.payload, tree, KERNEL, "x86_64", ["vermagic"]) is NotInImageError
    assert kind_of_error(check_fit, build, KERNEL, "aarch64") is NotInImageError

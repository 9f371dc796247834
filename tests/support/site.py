"""Making a bundle, and using it or other input at a site, without Ansible around either."""

import tempfile
from pathlib import Path

from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.action import as_input
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Bundle, Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.job import apply
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.options import Options
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import (
    BuildSettings,
    ImageBuilder,
    listed_targets,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.bundle.job import Gatherer, write_bundles

from tests.support.machine import KERNEL
from tests.support.rig import image_builder_in


def make_bundle(path, *hosts, unmapped="fail", dry=False, policy=None):
    """Each host is its entries, or its Spec, and its kernels. Gives what was written."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch)
        for number, (given, kernels) in enumerate(hosts):
            spec = given if isinstance(given, _spec.Spec) else _spec.load(None, given, None, [path.parent])
            images = Images(run / "cache", signature_policy=policy)
            image_builder = ImageBuilder(spec, images, lambda: None, BuildSettings(run / "images", dry=dry))
            gatherer = Gatherer(spec, image_builder, unmapped)
            gatherer.gather(listed_targets(spec, kernels), path, f"host{number}", run / "parts")
        (written,) = write_bundles(run / "parts", run / "work", dry)
    return written


def bundle_of(rig, *entries, kernels=(KERNEL,), **options):
    make_bundle(path := rig.folder / "bundle.tar", (list(entries), kernels), **options)
    return Bundle(path, rig.folder / "work")


def apply_at(rig, bundle=None, manifests=None, entries=None, overrides=None, **options):
    """With a cache of its own, which has never seen an image."""
    rig.link.calls.clear()
    rig.machine.commands.clear()
    spec = _spec.load(manifests, entries, overrides, [rig.folder], bundled=as_input(bundle))
    images = Images(rig.folder / "site-cache", bundle=bundle)
    builder = image_builder_in(rig.folder, spec, images)
    return apply(spec, Options("edge", **options), rig.link, images, lambda: None, image_builder=builder)[0]

"""A controller that can build, in one process: a registry, a source tree whose `make` is quick, and runs."""

import itertools
import json
import subprocess
from pathlib import Path

from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.job import apply
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.options import Options
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildSettings, ImageBuilder

from tests.support.kofiles import make_ko
from tests.support.machine import KERNEL, NEXT_KERNEL

# Stands in for a kernel's build folder. It "compiles" by copying the file that is there for `uname -r`.
HEADERS_MAKEFILE = """\
modules:
\t@echo "$$(uname -r)" >> $(BUILD_LOG)
\t@$(BEFORE)
\tcp $(M)/ready/$$(uname -r)-$$(uname -m) $(M)/lab_solo.ko
"""
_NUMBERS = itertools.count()


class BuildLab:
    def __init__(self, folder, registry):
        self.folder, self.registry, self.said = Path(folder), registry, []
        self.repository = f"solo{next(_NUMBERS)}"
        self.source, self.headers, self.build_log = (self.folder / name for name in ("source", "headers", "build_log"))
        self.headers.mkdir(parents=True)
        (self.headers / "Makefile").write_text(HEADERS_MAKEFILE)
        self.build_log.touch()
        self.edit("v1")

    def edit(self, build):
        (self.source / "ready").mkdir(parents=True, exist_ok=True)
        (self.source / "Kbuild").write_text("obj-m := lab_solo.o\n")
        for kernel, machine in itertools.product((KERNEL, NEXT_KERNEL), ("x86_64", "aarch64")):
            content = make_ko("lab_solo", kernel=kernel, build=build, architecture=machine, info={"lab": build})
            (self.source / "ready" / f"{kernel}-{machine}").write_bytes(content)

    def entry(self, args=(), **fields):
        # There is no such strip. The real one would take these modules' whole symbol table.
        args = {"BUILD_LOG": str(self.build_log), "CROSS_COMPILE": "none-", **dict(args)}
        build = {"source": "source", "headers": str(self.headers), "args": args}
        image = f"{self.registry.address}/{self.repository}:${{KERNEL_FULL_VERSION}}"
        given = {"name": "lab_solo", "image": image, "registry_tls": {"insecure": True}, "build": build, **fields}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def builds(self):
        """The kernel of each time that `make` ran."""
        return self.build_log.read_text().split()

    def image_builder(self, *entries, manifests=None, run=None, cache="cache", client=None, access=(), **settings):
        """One host's, and the spec. Those with the same `run` belong to one run."""
        spec = _spec.load(manifests, list(entries), None, [self.folder])
        run_folder = self.folder / f"run-{run or next(_NUMBERS)}"
        images = Images(self.folder / cache, **dict(access))
        return ImageBuilder(
            spec, images, lambda: client, BuildSettings(run_folder, say=self.said.append, **settings)
        ), spec

    def ensure(self, *entries, kernel=KERNEL, machine="x86_64", push=True, **settings):
        image_builder, spec = self.image_builder(*entries, **settings)
        return image_builder.ensure(spec.drivers[0], kernel, machine, push=push)

    def apply(self, rig, *entries, options=(), **settings):
        options = Options("edge", **dict(options))
        image_builder, spec = self.image_builder(*entries, dry=options.dry, **settings)
        rig.link.calls.clear()
        return apply(spec, options, rig.link, image_builder.images, lambda: None, image_builder=image_builder)[0]

    def build_id_in(self, made, kernel=KERNEL, machine="x86_64", module="lab_solo"):
        """Read from the tag itself, by a controller with no cache."""
        source = _spec.resolve(_spec.load_driver(self.entry(image=made.image)), kernel).source
        images = Images(self.folder / f"cache-{next(_NUMBERS)}")
        return images.payload(source, kernel, machine, [module]).modules[module].build_id

    def tags(self):
        tags = self.registry.folder / "data/docker/registry/v2/repositories" / self.repository / "_manifests/tags"
        return sorted(path.name for path in tags.glob("*"))

    def manifest(self, image):
        argv = ["skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{image}"]
        return json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)

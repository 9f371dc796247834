"""The guests' root disk: a small Debian with both kernels, built once from the recipe in image/."""

import functools
import os
import shutil
from pathlib import Path

from tests.lab import debian
from tests.lab.host import cached, call

RECIPE = Path(__file__).with_name("image")


@functools.cache
def image() -> Path:
    """A folder with disk.raw, an initrd.img-RELEASE for each kernel, and the SSH key that the guests accept."""
    recipe = [Path(__file__), RECIPE, *(kernel.release for kernel in debian.kernels())]
    how = "" if os.geteuid() == 0 else ", with sudo"
    return cached("image", recipe, _build, f"Building the guests' disk with mmdebstrap{how}; this takes minutes")


def _build(folder):
    call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key")
    (folder / "sources.list").write_text(debian.sources())
    for kernel in debian.kernels():
        _add_kernel(kernel, folder / "extra")
    sudo = [] if os.geteuid() == 0 else ["sudo", "--preserve-env=http_proxy,https_proxy,no_proxy"]
    call(*sudo, "sh", RECIPE / "build.sh", folder, debian.SUITE)
    shutil.rmtree(folder / "extra")


def _add_kernel(kernel, root):
    modules = root / "usr/lib/modules" / kernel.release
    for file in [*_kept_modules(kernel), *kernel.modules.glob("modules.builtin*"), kernel.modules / "modules.order"]:
        target = modules / file.relative_to(kernel.modules)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    (root / "boot").mkdir(exist_ok=True)
    for file in kernel.root.glob(f"boot/*-{kernel.release}"):
        shutil.copy(file, root / "boot")


def _kept_modules(kernel):
    files = {file.name.partition(".")[0].replace("-", "_"): file for file in kernel.modules.rglob("*.ko*")}
    wanted = [line for line in (RECIPE / "modules.txt").read_text().splitlines() if not line.startswith("#")]
    kept = set()
    while wanted:
        # A name without a file is built into this kernel.
        file = files.get(wanted.pop().replace("-", "_"))
        if file and file not in kept:
            kept.add(file)
            wanted += call("modinfo", "--field=depends", file).strip().split(",")
    return kept

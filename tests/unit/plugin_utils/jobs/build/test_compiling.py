"""The script that compiles a tree, run as a builder runs it."""

import subprocess
import tarfile

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.building.request import (
    RESULT,
    SCRIPT,
    BuildRequest,
    Compilation,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.building.sources import SourceTree

KERNEL = "9.1.0-1-arm64"
CONF = "PACKAGE_NAME=nic\nPACKAGE_VERSION=1\nSTRIP=no\n"
FOLDER = f"./usr/lib/modules/{KERNEL}/extra"


def compile_tree(folder, files, **how):
    """Gives the modules and what they hold, or else the log."""
    for name, text in {
        "headers/Makefile": "modules:\n",
        **{f"source/{name}": text for name, text in files.items()},
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "work").mkdir()
    method = Compilation("/usr/", **{"headers": str(folder / "headers"), **how})
    BuildRequest(
        KERNEL, "aarch64", method, SourceTree.read(folder / "source", True), {"A": "b c"}, {"MOD_NAME": "nic"}
    ).write(folder / "work")
    ended = subprocess.run(["sh", folder / "work" / SCRIPT], capture_output=True, text=True)
    if ended.returncode:
        return ended.stderr
    with tarfile.open(folder / "work" / RESULT) as archive:
        return {one.name: archive.extractfile(one).read().decode() for one in archive if one.name.endswith(".ko")}


def test_a_makefile_that_asks_uname_learns_of_the_node_and_not_of_the_builder(tmp_path):
    makefile = "all:\n\techo $(shell uname -r) `uname -m` $(KERNELRELEASE) $(A) $$MOD_NAME > nic.ko\n"
    made = compile_tree(tmp_path, {"dkms.conf": CONF + 'MAKE="make all"', "Makefile": makefile})
    assert made == {f"{FOLDER}/nic.ko": f"{KERNEL} aarch64 {KERNEL} b c nic\n"}


def test_dkms_applies_the_patches_that_match_the_kernel_and_takes_each_module(tmp_path):
    conf = r"""
        PATCH=(old.patch new.patch); PATCH_MATCH=('^2\.6' '^9\.')
        MAKE="cp code one.ko; cp code two.ko"; BUILT_MODULE_NAME=(one two); POST_BUILD=after.sh
    """
    files = {"dkms.conf": CONF + conf, "code": "plain\n", "after.sh": "#!/bin/sh\necho more >> two.ko\n"}
    for name in ("old", "new"):
        files[f"patches/{name}.patch"] = f"--- a/code\n+++ b/code\n@@ -1 +1 @@\n-plain\n+{name}\n"
    assert compile_tree(tmp_path, files) == {f"{FOLDER}/one.ko": "new\n", f"{FOLDER}/two.ko": "new\nmore\n"}


@pytest.mark.parametrize(
    ("files", "how", "said"),
    [
        ({"Kbuild": ""}, {"headers": None}, f"there are no headers for {KERNEL} at /lib/modules/{KERNEL}/build"),
        ({"Kbuild": ""}, {}, "the build made no module"),
        ({"dkms.conf": "PACKAGE_NAME=nic"}, {}, "needs PACKAGE_NAME and PACKAGE_VERSION"),
        ({"dkms.conf": 'PACKAGE_NAME="nic'}, {}, "not a valid shell script"),
        ({"dkms.conf": CONF + "BUILD_EXCLUSIVE_KERNEL=^5"}, {}, "only for kernels like ^5"),
        ({"dkms.conf": CONF + "BUILD_EXCLUSIVE_ARCH=x86_64"}, {}, "only for architectures like x86_64"),
        ({"dkms.conf": CONF}, {}, "did not make nic.ko"),
        ({"dkms.conf": CONF + "MAKE='touch nic.ko; ls absent'"}, {}, "absent"),
        ({"dkms.conf": CONF + "MAKE='touch nic.ko'"}, {"firmware": "/firmware"}, "has no folder firmware"),
    ],
)
def test_a_tree_that_gives_no_driver_fails_and_says_why(tmp_path, files, how, said):
    assert said in compile_tree(tmp_path, files, **how)

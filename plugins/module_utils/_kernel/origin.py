"""Whether a loaded module is the build that modprobe would load under its name."""

from __future__ import annotations

import functools
import os
import re
import subprocess

from .intree import IN_TREE, InTree
from .loaded import Loaded
from .names import normalize


def is_from_its_file(tree: InTree, name: str, loaded: Loaded) -> bool:
    node, path = tree.node, tree.node.at(tree.path_of(name) or "")
    try:
        changed = os.stat(path).st_ctime
    except OSError:
        return False
    overridden = tree.origin(name) != IN_TREE and f"/{name}.ko" in normalize(node.read(f"{tree.folder}/modules.order"))
    if overridden and not loaded.out_of_tree:
        return True  # the kernel's own, loaded before DKMS or a package installed a namesake
    found = _holds(path, changed, loaded.build_id, node.find_program("zstd")) if loaded.build_id else None
    booted = re.search(r"^btime (\d+)", node.read("/proc/stat"), re.M)
    if found is None or (not found and booted and changed > int(booted.group(1))):
        # The file cannot be read, or a package may have updated it since the load. The taint is all there is to go by.
        return loaded.out_of_tree != (tree.origin(name) == IN_TREE)
    return found


@functools.lru_cache(maxsize=None)
def _holds(path: str, __: float, build_id: str, zstd: str | None) -> bool | None:
    """Whether the file has this build ID's note. None if it cannot be unpacked."""
    import gzip  # slow to import, and most runs never get here
    import lzma

    note = b"GNU\0" + bytes.fromhex(build_id)
    try:
        with open(path, "rb") as file:
            content = file.read()
        if path.endswith(".zst"):
            return note in subprocess.check_output([zstd, "-dcq"], input=content) if zstd else None
        unpack = lzma.decompress if path.endswith(".xz") else gzip.decompress if path.endswith(".gz") else bytes
        return note in unpack(content)
    except (OSError, EOFError, lzma.LZMAError, subprocess.CalledProcessError):
        return None

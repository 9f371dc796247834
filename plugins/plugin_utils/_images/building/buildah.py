"""The one place that knows buildah: the shell script that a builder runs, and what its failures mean."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping

from ..skopeo import platform_of

MISSING = "buildah is not installed where the build runs"  # as the script says it
_PREPARE = """\
command -v buildah >/dev/null || { echo "buildah is not installed where the build runs" >&2; exit 1; }
mkdir tmp
export TMPDIR="$PWD/tmp" BUILDAH_ISOLATION="${BUILDAH_ISOLATION:-chroot}"
run() { buildah --root "$PWD/storage" --runroot "$PWD/run" --storage-driver "${STORAGE_DRIVER:-vfs}" "$@"; }
# Without root, only buildah can delete what its containers own.
trap 'rm -rf private; { run rm --all; run rmi --all --force; } >/dev/null 2>&1 || true' EXIT
trap 'exit 143' HUP INT TERM
set --
[ ! -d /lib/modules ] || set -- --volume /lib/modules:/host/lib/modules:ro
"""
_HINTS = (
    (r"exec format error", "The builder cannot run this architecture; use a builder that has it, or qemu-user-static."),
    (r"HTTP response to HTTPS client|x509: ", "See baseImageRegistryTLS (base_image_registry_tls) and the CA file."),
    (r"CLONE_NEWUSER|CLONE_NEWNS|uid_map|newuidmap", "buildah needs root or user namespaces; try another builder."),
)


def build_lines(machine: str, args: Mapping[str, str], secrets: Iterable[str], options: Iterable[str]) -> str:
    """They run in the request's folder, and leave the image `built` in a storage of their own."""
    architecture, variant = platform_of(machine)
    words = ["--format=oci", f"--platform={'/'.join(filter(None, ('linux', architecture, variant)))}", *options]
    words += [f"--build-arg={name}={value}" for name, value in args.items()]
    mounts = [f'--volume "$PWD"/{shlex.quote(f"private/secrets/{name}:/run/secrets/{name}:ro")}' for name in secrets]
    return f'{_PREPARE}run build "$@" {" ".join([shlex.join(words), *mounts])} --file Dockerfile --tag built context\n'


def push_line(destination: str, options: Iterable[str] = ()) -> str:
    return f"run push {shlex.join(['--quiet', *options, 'localhost/built', destination])}\n"


def hint_for(log: str) -> str:
    return next((hint for sign, hint in _HINTS if re.search(sign, log, re.IGNORECASE)), "")

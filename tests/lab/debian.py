"""Debian 12's packages, through this machine's own mirrors. They are unpacked in the cache, never installed."""

import functools
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.lab.host import LabError, cached, call

SUITE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Old kernel packages leave the archive, so each release is found through its series' headers.
HEADERS = {"6.1": "linux-headers-amd64", "6.12": "linux-headers-6.12-amd64"}
SERIES = tuple(HEADERS)


@dataclass(frozen=True)
class Kernel:
    release: str
    root: Path  # its packages, unpacked

    @property
    def vmlinuz(self):
        return self.root / "boot" / f"vmlinuz-{self.release}"

    @property
    def modules(self):
        return self.root / "lib/modules" / self.release

    @property
    def headers(self):
        return self.root / "usr/src" / f"linux-headers-{self.release}"


def sources():
    """Apt lines for the guests' suite, at the mirrors from which this machine gets Debian itself."""
    targets = call("apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)", "Origin: Debian")
    mirrors = dict(line.split("|") for line in targets.splitlines())
    if "Debian" not in mirrors:
        raise LabError("apt knows no Debian mirror here: the lab needs Debian 12 or 13, after `apt-get update`")
    suites = {"Debian": SUITE, "Debian-Security": f"{SUITE}-security"}
    return "".join(
        f"deb [signed-by={KEYRING}] {mirrors[label]} {suite} main\n"
        for label, suite in suites.items()
        if label in mirrors
    )


@functools.cache
def unpacked() -> Path:
    """Both kernels with their headers, and v4l2loopback's source, as one root folder."""
    return cached("kernels", [Path(__file__)], _fetch, "Downloading two Debian kernels and their headers")


def kernels():
    """The older kernel, then the newer."""
    return tuple(kernel(series) for series in SERIES)


def kernel(name) -> Kernel:
    """A lab kernel, by series ("6.12") or by full release."""
    releases = sorted(file.name.removeprefix("vmlinuz-") for file in (unpacked() / "boot").glob("vmlinuz-*"))
    for release in releases:
        if release == name or release.startswith(f"{name}."):
            return Kernel(release, unpacked())
    raise LabError(f"the lab has no kernel {name}, only {' and '.join(releases)}")


def _fetch(root):
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        apt = _private_apt(Path(scratch))
        call("apt-get", *apt, "update", "--error-on=any")

        def needs(package):
            return re.findall(r"Depends: (linux-(?:headers|kbuild)\S+)", call("apt-cache", *apt, "depends", package))

        packages = ["v4l2loopback-dkms"]
        for series in HEADERS.values():
            (headers,) = needs(series)
            packages += [headers, *needs(headers), headers.replace("-headers-", "-image-")]
        call("apt-get", *apt, "download", *packages, cwd=scratch)
        (root / "usr/lib").mkdir(parents=True)
        (root / "lib").symlink_to("usr/lib")
        for archive in Path(scratch).glob("*.deb"):
            untar = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
            call("bash", "-o", "pipefail", "-c", untar, "-", archive, root)
    shutil.rmtree(root / "usr/share")
    for makefile in root.glob("usr/src/linux-headers-*-amd64/Makefile"):
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))


def _private_apt(folder):
    """Options for an apt that keeps this machine's proxy settings, and leaves its package lists alone."""
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "empty").mkdir()
    (folder / "status").touch()
    (folder / "sources.list").write_text(sources())
    (folder / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    settings = {
        "APT::Architecture": "amd64",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "Dir::Cache": folder,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": folder / "status",
    }
    return ["-c", folder / "apt.conf", *(f"-o{name}={value}" for name, value in settings.items())]

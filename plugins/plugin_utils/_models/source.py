"""Where a driver's files are."""

from dataclasses import dataclass

from .references import parse_reference, split_archive


@dataclass(frozen=True)
class RegistryTLS:
    insecure: bool = False  # plain HTTP is allowed
    skip_verify: bool = False


@dataclass(frozen=True)
class Source:
    """Where a driver's files for one kernel are. Exactly one of `image` and `path` is set."""

    image: str | None = None  # a registry reference, or oci:, oci-archive: or docker-archive: and an absolute path
    path: str | None = None  # absolute: a folder, a tarball, or an OCI or docker archive
    dir_name: str = "/opt"  # modules are below DIR_NAME/lib/modules/KERNEL
    firmware: str | None = None  # the absolute path of a folder in the image
    pull_policy: str = "IfNotPresent"  # or Always, or Never
    tls: RegistryTLS = RegistryTLS()

    def __str__(self) -> str:
        return self.image or self.path or ""

    @property
    def is_local(self) -> bool:
        """On the controller's disk, and not in a registry."""
        return bool(self.path) or split_archive(self.image or "") is not None

    @property
    def has_digest(self) -> bool:
        return bool(parse_reference(self.image or "").digest)

"""What the controller's packages hand to one another."""

from __future__ import annotations

from dataclasses import dataclass, field

PAUSED = "cluster.x-k8s.io/paused"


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


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class ClusterNode:
    """What selection needs of a Kubernetes Node."""

    name: str
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    paused: bool = False

"""A Kubernetes Node, as far as selection needs it."""

from dataclasses import dataclass, field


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

"""What became of a host's accelerators, and of their plugins. As dicts these are the role's result and its report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from ...module_utils._errors import KmodError

# Empty for an accelerator that does not concern the host.
PlacementState = Literal[
    "",
    "prepared",
    "deployed",
    "absent",
    "no-driver",
    "not-selected",
    "held",
    "paused",
    "unlisted",
    "failed",
    "plugin-failed",
]


@dataclass(frozen=True)
class Placement:
    """One accelerator, or one family's admission, on one host."""

    name: str  # FAMILY.NAME, or admit.FAMILY
    module: str  # NAMESPACE/NAME of its record in the cluster; empty if it has nothing there
    state: PlacementState
    message: str = ""
    placed: bool = False  # an earlier run put it on the Node
    changing: bool = False  # its devices are changed by this run

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]


@dataclass(frozen=True)
class HostReadiness:
    host: str
    node_name: str
    hostname: str = ""
    kernel: str = ""
    in_cluster: bool = False
    checked: bool = False  # nothing was found wrong before the first change
    changed: bool = False
    failed: bool = False
    unreachable: bool = False
    message: str = ""
    warnings: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    families: tuple[str, ...] = ()  # whose hardware is there
    labels: dict[str, str] = field(default_factory=dict)
    resources: dict[str, int] = field(default_factory=dict)
    accelerators: tuple[Placement, ...] = ()

    def failing(self, problem: KmodError | str) -> HostReadiness:
        return replace(self, failed=True, message="\n".join(filter(None, dict.fromkeys((self.message, str(problem))))))

    def unprepared(self, problem: KmodError | str) -> HostReadiness:
        """Its devices are as they were. The accelerators that needed no change go on."""
        placements = (replace(each, state="failed") if each.changing else each for each in self.accelerators)
        return replace(self.failing(problem), steps=(), accelerators=tuple(placements))

    def abandoned(self, problem: KmodError | str = "") -> HostReadiness:
        """Nothing more is done for it."""
        placements = (
            replace(each, state="failed") if each.state in ("prepared", "absent") else each
            for each in self.accelerators
        )
        steps = self.steps if self.changed else ()
        return replace(self.failing(problem), checked=False, steps=steps, accelerators=tuple(placements))


@dataclass(frozen=True)
class PluginStatus:
    """In the whole cluster, whichever hosts the run had."""

    name: str
    module: str
    cluster: str
    daemonset: str = ""  # NAMESPACE/NAME; empty if there is none, or no longer
    image: str = ""
    desired: int = 0
    ready: int = 0
    node_names: tuple[str, ...] = ()  # that have a Pod of it, ready or not

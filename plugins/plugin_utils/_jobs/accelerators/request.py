"""All that one host's variables ask for."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....module_utils._devices.desired import GpuSettings
from ..._spec.accelerators import Wanted


@dataclass(frozen=True)
class AcceleratorRequest:
    host: str
    node_name: str
    wanted: Wanted
    state: str = "present"  # or absent
    prune: bool = False
    paused: bool = False
    admission: str = "auto"
    node_labels: dict[str, str] = field(default_factory=dict)  # for selectors, when there is no cluster
    gpu: GpuSettings = GpuSettings()

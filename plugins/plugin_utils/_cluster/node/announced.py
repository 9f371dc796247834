"""The Node annotation that remembers what was announced, and what is still to be.

Labels and events cannot be written together. So an event is first noted here, under its final name and in the
same write as its labels; whichever run then sees it creates it, and the server refuses a second of that name.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ....module_utils import _codec
from ..._models.formats import read_json
from ..api.client import Object

ANNOTATION = "baremetal.kmod/events"
FORMAT = 1


@dataclass(frozen=True)
class Event:
    name: str
    reason: str
    message: str
    time: str
    module: str  # namespace/name
    version: str = ""

    @property
    def type(self) -> str:
        return "Warning" if self.reason == "ModuleFailed" else "Normal"


@dataclass(frozen=True)
class Announced:
    """Drivers are keyed by namespace/name."""

    format: int = FORMAT
    loads: dict[str, str] = field(default_factory=dict)  # the suffix of the last ModuleLoaded event's name
    failures: dict[str, tuple[str, ...]] = field(default_factory=dict)  # fingerprints, since the last success
    pending: tuple[Event, ...] = ()

    def annotation(self) -> str | None:
        return None if self == Announced() else _codec.dumps(self)


def read_ledger(metadata: Object) -> Announced:
    """A damaged ledger counts as empty: at worst one warning is repeated."""
    where = f"the annotation {ANNOTATION} of Node {metadata.get('name')}"
    try:
        data = read_json(where, (metadata.get("annotations") or {}).get(ANNOTATION) or "{}", FORMAT)
        return _codec.decode(Announced, data)
    except ValueError:
        return Announced()

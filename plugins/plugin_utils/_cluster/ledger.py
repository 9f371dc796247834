"""The Node annotation that remembers what was announced, and what is still to be.

Labels and events cannot be written together. So an event is first noted here, under its final name and in the
same write as its labels; whichever run then sees it creates it, and the server refuses a second of that name.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from ...module_utils import _codec
from ...module_utils._errors import KmodError
from .client import Object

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
class Ledger:
    """Drivers are keyed by namespace/name."""

    format: int = FORMAT
    loads: dict[str, str] = field(default_factory=dict)  # the suffix of the last ModuleLoaded event's name
    failures: dict[str, tuple[str, ...]] = field(default_factory=dict)  # fingerprints, since the last success
    pending: tuple[Event, ...] = ()

    def annotation(self) -> str | None:
        return None if self == Ledger() else _codec.dumps(self)


def read_ledger(metadata: Object) -> Ledger:
    """A damaged ledger counts as empty: at worst one warning is repeated."""
    try:
        data = json.loads((metadata.get("annotations") or {}).get(ANNOTATION) or "{}")
        written_as = data.get("format") if isinstance(data, dict) else None
        if isinstance(written_as, int) and written_as > FORMAT:
            raise KmodError(
                f"the annotation {ANNOTATION} of Node {metadata['name']} has format {written_as}, "
                f"but this release knows only {FORMAT}: upgrade baremetal.kmod"
            )
        return _codec.decode(Ledger, data)
    except ValueError:
        return Ledger()

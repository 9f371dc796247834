"""What is known of each host of a rollout, in a folder that lasts as long as the run."""

from __future__ import annotations

import contextlib
import fcntl
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ....module_utils._codec import decode, dumps
from ....module_utils._plan.goals import DesiredDriver
from ..._cluster.node.cordons import Mark
from ..._models.outcome import Outcome


@dataclass(frozen=True)
class HostEntry:
    place: int  # in the inventory
    outcome: Outcome
    # When it is to go. mend: first, being unavailable already. roll. settle: last, since nothing is loaded or unloaded.
    phase: str = ""
    keys: tuple[str, ...] = ()  # the drivers that it will swap, or whose swap it will finish
    node: str = ""
    mark: Mark | None = None  # of an earlier run
    undo: tuple[DesiredDriver, ...] = ()
    predicted: Outcome | None = None  # in check mode
    notes: tuple[str, ...] = ()  # warnings of the survey that its turn will not repeat

    def is_due(self, phase: str) -> bool:
        return bool(self.phase or self.undo) if phase == "finish" else phase == self.phase


@dataclass(frozen=True)
class Board:
    folder: Path

    def put(self, entry: HostEntry) -> None:
        draft = self.folder / f"{entry.place}.draft"
        draft.write_text(dumps(entry), encoding="utf-8")
        draft.replace(draft.with_suffix(".host"))

    def get(self, place: int) -> HostEntry:
        return decode(HostEntry, json.loads((self.folder / f"{place}.host").read_bytes()))

    def entries(self) -> list[HostEntry]:
        return [self.get(place) for place in sorted(int(path.stem) for path in self.folder.glob("*.host"))]

    def is_first_to(self, deed: str) -> bool:
        try:
            (self.folder / deed).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with (self.folder / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def all_entries(rollout: Path) -> list[HostEntry]:
    """In a rollout's folder, each named cluster has a board, and so a budget, of its own."""
    found = (entry for folder in rollout.glob("*") for entry in Board(folder).entries())
    return sorted(found, key=lambda entry: entry.place)

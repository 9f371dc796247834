"""Who may change next. The rules are pure; `edit` is the one place that knows where the tally is kept."""

from __future__ import annotations

import contextlib
import fcntl
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....module_utils._codec import decode, dumps
from ....module_utils._errors import KmodError
from .policy import RolloutPolicy

LEFT_DOWN = {True: "failed", False: "left by a rollout"}  # by whether the turn failed


class NoRoomError(KmodError):
    """Nodes that are out, and that no turn will bring back, use `max_unavailable` up."""


class OvertakenError(Exception):
    """Another run wrote first, so a turn that an edit began has not begun, and the edit is forgotten."""


@dataclass
class Others:
    """What other runs add to this one's tally."""

    active: dict[str, bool] = field(default_factory=dict)
    related: list[str] = field(default_factory=list)  # those of them that take the same change
    widths: list[int] = field(default_factory=list)  # the limits under which they began
    down: dict[str, str] = field(default_factory=dict)
    fleet: int = 0  # the size of all slices together
    proofs: dict[str, int] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)  # some of the failures
    failures: int = 0
    stranded: list[str] = field(default_factory=list)
    stopped: str = ""
    cancelled: bool = False
    crowded: bool = False
    busy: bool = False  # a peer may yet change a node
    age: int = 0  # seconds since all this was read


@dataclass
class Tally:
    """Nodes go by their names in the inventory, and drivers by their keys."""

    fleet: dict[str, str] = field(default_factory=dict)  # the hosts that the drivers concern, and their Nodes
    down: dict[str, str] = field(default_factory=dict)  # why a host is unavailable, where no cluster would say so
    queue: dict[str, int] = field(default_factory=dict)  # the hosts that are yet to go, and their places
    present: list[str] = field(default_factory=list)  # those of them that are asking
    active: dict[str, bool] = field(default_factory=dict)  # and whether each is a canary
    phase: str = ""  # for which the queue was made
    proofs: dict[str, int] = field(default_factory=dict)  # the nodes on which a driver's change has gone well
    failed: list[str] = field(default_factory=list)
    stranded: list[str] = field(default_factory=list)  # the hosts whose rollback failed
    stopped: str = ""  # why
    stopped_elsewhere: bool = False
    cancelled: bool = False  # the stop says nothing against the build
    crowded: bool = False  # the stop was for want of room
    blamed: bool = False  # a host has been failed for a stop elsewhere
    done: bool = False
    changes: list[str] = field(default_factory=list)  # KEY@VERSION
    counted: dict[str, int] = field(default_factory=dict)  # the Nodes that the cluster shows for each input
    has_percentage: bool = False  # so the size matters
    width: int = 0  # under which the last turn began
    others: Others = field(default_factory=Others)  # not stored

    @property
    def size(self) -> int:
        return max(len(self.fleet), self.others.fleet, *self.counted.values())

    @property
    def is_moving(self) -> bool:
        return bool(self.active or self.others.active)

    def limit(self, policy: RolloutPolicy) -> int:
        return min([policy.width(self.size), *self.others.widths])

    def learn(self, others: Others) -> None:
        self.others = others
        # The nodes that left another run no room may be this one's to mend.
        may_mend = others.crowded and self.phase in ("", "mend") and not self.done
        if others.stopped and not (self.stopped or may_mend):
            self.stopped, self.stopped_elsewhere, self.cancelled = others.stopped, True, others.cancelled

    def is_next(self, host: str, patient: bool) -> bool:
        """`patient`: hosts that come earlier are waited for even though they have not asked yet."""
        rivals = self.queue if patient else self.present
        return all(self.queue.get(rival, self.queue[host]) >= self.queue[host] for rival in rivals)

    def is_canary(self, keys: Sequence[str], policy: RolloutPolicy) -> bool:
        return any(self.proofs.get(key, 0) + self.others.proofs.get(key, 0) < policy.canaries for key in keys)

    def has_room(self, host: str, canary: bool, policy: RolloutPolicy) -> bool:
        rivals = [*self.active.values(), *(self.others.active[other] for other in self.others.related)]
        if host in self.others.active or (rivals and (canary or any(rivals))):
            return False
        return len(self.active) + len(self.others.active) < self.limit(policy)

    def begin(self, host: str, canary: bool, policy: RolloutPolicy) -> None:
        self.leave_queue(host)
        self.active[host], self.width = canary, policy.width(self.size)

    def can_spare(self, host: str, unavailable: Mapping[str, str], policy: RolloutPolicy) -> bool:
        """A node that is unavailable already costs nothing more."""
        out = {*self.down, *unavailable, *self.active, *self.others.down, *self.others.active}
        return host in out or len(out) < self.limit(policy)

    def in_way_of_rollback(self, host: str, unavailable: Mapping[str, str], policy: RolloutPolicy) -> list[str]:
        """Empty if there is room. The nodes whose change failed do not count, or they would block the cure."""
        others = self.others
        down = {*self.down, *unavailable, *others.down}
        out = {*down.difference(self.failed, others.failed), *self.stranded, *others.stranded}
        out.update(self.active, others.active)
        return [] if host in down or len(out) < self.limit(policy) else sorted(out)

    def leave_queue(self, host: str) -> None:
        self.queue.pop(host, None)
        self.present = [other for other in self.present if other != host]

    def count_failure(self, host: str, policy: RolloutPolicy, canary: bool = False) -> None:
        self.failed.append(host)
        if canary:
            self.stop(f"the canary {host} failed")
        self.check_failures(policy)

    def check_failures(self, policy: RolloutPolicy) -> None:
        tolerated, names = policy.tolerated(self.size), [*self.failed, *self.others.failed][:10]
        if len(self.failed) + self.others.failures > tolerated:
            self.stop(f"{', '.join(names)} failed, and kernel_modules_rollout_max_failures is {tolerated}")

    def stop(self, reason: str, cancelled: bool = False, crowded: bool = False) -> None:
        if not self.stopped:
            self.stopped, self.cancelled, self.crowded = reason, cancelled, crowded


@dataclass(frozen=True)
class FileBudget:
    """Shared by the workers of one ansible-playbook."""

    folder: Path

    @contextlib.contextmanager
    def edit(self) -> Iterator[Tally]:
        """The tally, which no one else sees until it is stored again."""
        with (self.folder / "tally.json").open("a+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            before = file.read()
            tally = decode(Tally, json.loads(before or "{}"))
            yield tally
            tally = replace(tally, others=Others())
            if (after := dumps(tally)) != before:
                file.truncate(0)
                file.write(after)

"""What one run tells the others, and what it makes of what they tell. No I/O, and no two clocks are compared.

Every run's turns count against every other's `max_unavailable`. Canaries, failures and stops are shared among peers:
the slices of one attempt, whenever they run, and any run of the same change that is seen to write while we watch.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from ..._cluster.coordination.shares import Share, Shares
from ..slices import Slicing
from .budget import LEFT_DOWN, Others, Tally

_NAMED = 25
_LONGEST_REASON = 500
_LOOKS = 3  # that it takes, at the least, to see a whole silence
_HASH = 4  # characters. Two names that share one only lower a percentage's base
_LONGEST_ROLL = 5000  # Nodes, the most that Kubernetes supports
LOST = "its rollout died in mid-turn"


@dataclass
class Sighting:
    beat: int
    since: float  # by this machine's monotonic clock
    moved: bool = False


@dataclass
class Seat:
    """What the workers of one run know of one cluster's Lease."""

    run: str
    attempt: int | None = None  # None until it has joined
    shares: Shares = field(default_factory=Shares)
    read_at: float | None = None
    written_at: float | None = None
    beat: int = 0
    sightings: dict[str, Sighting] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)  # those that have their turn in this cluster
    forbidden: str = ""  # why the run does without the Lease
    warned: bool = False

    def see(self, shares: Shares, asked: float, answered: float) -> None:
        """A long gap between two reads counts only in part, since it may be an outage in which no one could write."""
        earlier, watching, gap = self.sightings, self.read_at is not None, asked - (self.read_at or 0)
        self.shares, self.read_at, self.sightings = shares, asked, {}
        for run, share in shares.runs.items():
            known = earlier.get(run)
            if known and known.beat == share.beat:
                self.sightings[run] = replace(known, since=known.since + max(0, gap - share.duration / _LOOKS))
            else:
                self.sightings[run] = Sighting(share.beat, answered, watching)

    def is_dead(self, run: str) -> bool:
        silence = (self.read_at or 0) - self.sightings[run].since
        return run != self.run and silence >= self.shares.runs[run].duration

    def attempt_of(self, slicing: Slicing) -> int:
        """A slice that has run before begins a new attempt, which the others join as they come."""
        slices = [one for run, one in self.shares.runs.items() if run != self.run and one.slice_of == slicing.of]
        return max((one.attempt + (one.hosts == slicing.hosts) for one in slices if slicing.of), default=0)

    def others_tidied(self, own_nodes: Collection[str]) -> dict[str, Share]:
        """The turns of the dead are taken over. Their nodes count until a run has surveyed them again."""
        tidied = {}
        for run, share in self.shares.runs.items():
            if share.turns and self.is_dead(run):
                share = replace(share, turns={}, lost=(*share.lost, *share.turns))
            tidied[run] = replace(share, lost=tuple(node for node in share.lost if node not in own_nodes))
        tidied.pop(self.run, None)
        return tidied


def share_of(tally: Tally, seat: Seat, slicing: Slicing) -> Share:
    def node(host: str) -> str:
        return tally.fleet.get(host) or host

    return Share(
        title=slicing.title,
        slice_of=slicing.of,
        hosts=slicing.hosts,
        attempt=seat.attempt or 0,
        duration=slicing.duration,
        changes=tuple(tally.changes[:_NAMED]),
        nodes=len(tally.fleet),
        roll=_roll_of(map(node, tally.fleet)) if slicing.of and tally.has_percentage else "",
        fleet=max(tally.counted.values(), default=0),
        width=tally.width if tally.active else 0,
        turns={node(host): canary for host, canary in tally.active.items() if host in seat.hosts},
        down={node(host): why[:80] for host, why in islice(tally.down.items(), _NAMED)},
        more_down=max(0, len(tally.down) - _NAMED),
        stranded=tuple(map(node, tally.stranded[:_NAMED])),
        proofs=dict(tally.proofs),
        failed=tuple(map(node, tally.failed[-_NAMED:])),
        failures=len(tally.failed),
        stopped="" if tally.stopped_elsewhere else tally.stopped[:_LONGEST_REASON],
        cancelled=tally.cancelled and not tally.stopped_elsewhere,
        crowded=tally.crowded,
        done=tally.done,
    )


def others_of(seat: Seat, own: Share, hosts: Mapping[str, str]) -> Others:
    """`hosts` are the run's own, by their Nodes."""
    others, rolls = Others(fleet=own.nodes), own.roll
    for run, share in seat.others_tidied(hosts).items():
        sibling = bool(own.slice_of) and share.slice_of == own.slice_of
        kin = sibling and share.attempt >= own.attempt
        common = {change.partition("@")[0] for change in share.changes if change in own.changes}
        related = sibling or bool(common)
        others.active |= {hosts.get(node, node): canary for node, canary in share.turns.items()}
        others.related += [hosts.get(node, node) for node in share.turns if related]
        others.widths += [share.width] if share.turns and share.width else []
        others.down |= dict.fromkeys(share.lost, LOST)
        if seat.sightings[run].moved:
            others.down |= {hosts.get(node, node): why for node, why in share.down.items() if why in LEFT_DOWN.values()}
        if kin:
            rolls += share.roll
            others.fleet = max(others.fleet, share.fleet, share.nodes)
        if kin or (related and seat.sightings[run].moved):
            _add_peer(others, run, share, hosts)
            others.proofs |= {key: others.proofs.get(key, 0) + share.proofs.get(key, 0) for key in common}
            others.busy |= not (share.done or share.stopped or seat.is_dead(run))
            # A job is often cancelled so as to start it again, and its last words must not stop its successor.
            if share.stopped and (others.crowded or not others.stopped) and (kin or not share.cancelled):
                others.stopped, others.cancelled = f"in {share.title}, {share.stopped}", share.cancelled
                others.crowded = share.crowded
    others.fleet = max(others.fleet, len({rolls[at : at + _HASH] for at in range(0, len(rolls), _HASH)}))
    return others


def _roll_of(nodes: Iterable[str]) -> str:
    digests = (hashlib.sha256(node.encode()).digest() for node in islice(nodes, _LONGEST_ROLL))
    return "".join(base64.b64encode(digest).decode()[:_HASH] for digest in digests)


def _add_peer(others: Others, run: str, share: Share, hosts: Mapping[str, str]) -> None:
    others.down |= {node: why for node, why in share.down.items() if node not in hosts}
    others.down |= {f"node {number + 1} more of {run}": "unavailable" for number in range(share.more_down)}
    others.failed += [hosts.get(node, node) for node in share.failed]
    others.stranded += [hosts.get(node, node) for node in share.stranded]
    others.failures += share.failures

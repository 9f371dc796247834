"""A budget that holds among all the rollouts of a cluster. A turn begins only if its write to the Lease comes first."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ....module_utils._codec import decode, dumps, fingerprint
from ....module_utils._errors import KmodError
from ..._cluster import Client
from ..._cluster.api.client import ForbiddenError
from ..._cluster.coordination import leases, shares
from ..._models.waiting import Attempts
from ..slices import Slicing
from .budget import FileBudget, OvertakenError, Tally
from .peers import Seat, others_of, share_of

_FRESH_FOR = 0.5  # all of a run's waiting workers share one read
_BEATS = 6  # within one duration


@dataclass(frozen=True)
class SharedBudget:
    """With no cluster, or no right to Leases, it is this run's alone."""

    folder: Path
    connect: Callable[[], Client | None]
    slicing: Slicing
    check_mode: bool = False

    @property
    def is_sliced(self) -> bool:
        return bool(self.slicing.of)

    def require_cluster(self) -> None:
        if self.is_sliced and self.connect() is None:
            raise self.slicing.refusal("there is no cluster to hold one (kernel_modules_kubeconfig)")

    def join(self, due: bool) -> tuple[str, ...]:
        """A warning, for the first host that is due, if the run does without the Lease."""
        client = self.connect()
        if client is None:
            return ()
        with self._seated(client) as (tally, seat):
            if seat.attempt is None:
                with self._rights(seat):
                    self._publish(client, seat, tally)
            if not (seat.forbidden and due) or seat.warned:
                return ()
            seat.warned = True
            return (f"other rollouts cannot see this one, so run one at a time: {seat.forbidden}",)

    @contextlib.contextmanager
    def edit(self) -> Iterator[Tally]:
        client = None
        with contextlib.suppress(KmodError):  # a host that cannot connect fails for that, and is counted here
            client = None if self.check_mode else self.connect()
        if client is None:
            with FileBudget(self.folder).edit() as tally:
                yield tally
            return
        with self._seated(client) as (tally, seat):
            if time.monotonic() - (seat.read_at or 0) >= _FRESH_FOR:
                with contextlib.suppress(KmodError), self._rights(seat):
                    self._read(client, seat)
            tally.learn(others_of(seat, share_of(tally, seat, self.slicing), _hosts(tally)))
            tally.others.age = int(time.monotonic() - seat.read_at) if seat.read_at and not seat.forbidden else 0
            before = set(tally.active)
            yield tally
            beginning = set(tally.active) - before
            seat.hosts = [host for host in tally.active if host in beginning or host in seat.hosts]
            # Anything but the start of a turn can wait for the next write.
            with contextlib.nullcontext() if beginning else contextlib.suppress(KmodError), self._rights(seat):
                self._publish(client, seat, tally, once=bool(beginning))

    def close(self) -> None:
        """Tells peers not to wait for this run."""
        with self.edit() as tally:
            tally.done = True

    @contextlib.contextmanager
    def kept_alive(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self.slicing.duration / _BEATS):
                with contextlib.suppress(OSError), self.edit():
                    pass

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()

    @contextlib.contextmanager
    def _seated(self, client: Client) -> Iterator[tuple[Tally, Seat]]:
        file = self.folder / f"seat-{fingerprint([client.url, self.slicing.namespace])[:12]}.json"
        with FileBudget(self.folder).edit() as tally:
            before = file.read_text(encoding="utf-8") if file.exists() else ""
            seat = decode(Seat, json.loads(before)) if before else Seat(leases.new_identity())
            try:
                yield tally, seat
            finally:
                if (after := dumps(seat)) != before:
                    file.with_suffix(".draft").write_text(after, encoding="utf-8")
                    file.with_suffix(".draft").replace(file)

    @contextlib.contextmanager
    def _rights(self, seat: Seat) -> Iterator[None]:
        try:
            yield
        except ForbiddenError as error:
            if self.is_sliced:
                raise self.slicing.refusal(str(error).rstrip(".")) from None
            seat.forbidden, seat.shares, seat.sightings = str(error), shares.Shares(), {}

    def _read(self, client: Client, seat: Seat) -> None:
        if not seat.forbidden:
            asked = time.monotonic()
            seat.see(shares.read(client, self.slicing.namespace), asked, time.monotonic())

    def _publish(self, client: Client, seat: Seat, tally: Tally, once: bool = False) -> None:
        """`once`: the tally was changed on the strength of what was last read, so that must still stand."""
        if seat.forbidden:
            return
        for retry, __ in enumerate(Attempts(client.timeout)):
            if retry or seat.read_at is None:
                self._read(client, seat)
            attempt = seat.attempt_of(self.slicing) if seat.attempt is None else seat.attempt
            own = replace(share_of(tally, seat, self.slicing), attempt=attempt)
            runs, asked = seat.others_tidied(_hosts(tally)), time.monotonic()
            if not (once or self._has_news(seat, own, runs)):
                return
            seat.beat += 1
            runs[seat.run] = replace(own, beat=seat.beat)
            if written := shares.write(client, self.slicing.namespace, replace(seat.shares, runs=runs)):
                seat.attempt, seat.written_at = attempt, asked
                seat.see(written, asked, time.monotonic())
                return
            if once:
                self._read(client, seat)
                raise OvertakenError
        raise KmodError(f"the Lease {shares.NAME} keeps being changed by someone else")

    def _has_news(self, seat: Seat, own: shares.Share, others: dict[str, shares.Share]) -> bool:
        told = seat.shares.runs.get(seat.run)
        if told is None or time.monotonic() - (seat.written_at or 0) >= self.slicing.duration / _BEATS:
            return True
        # The number of nodes grows with each host of the survey, and can wait for the next beat.
        same = replace(own, beat=told.beat, written=told.written, nodes=told.nodes, roll=told.roll)
        return {**others, seat.run: same} != seat.shares.runs


def _hosts(tally: Tally) -> dict[str, str]:
    return {node: host for host, node in tally.fleet.items() if node}

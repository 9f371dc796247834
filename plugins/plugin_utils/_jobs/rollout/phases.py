"""One host's part in each phase of a rollout. Hosts run side by side, and take turns through the budget."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from ....module_utils._errors import KmodError
from ..._cluster.api.client import Ref
from ..._cluster.node import cordons
from ..._models.outcome import Outcome, RolloutState, also_failed
from ..._models.waiting import InterruptError, interrupts_deferred, is_interrupted
from ..apply.job import NodeRun
from ..apply.rollback import is_rolled_back
from .board import Board, HostEntry
from .budget import LEFT_DOWN, FileBudget, NoRoomError
from .readiness import Readiness
from .scheduler import Scheduler
from .sharing import SharedBudget
from .turn import Turn, not_running

_IDLE = ("not-selected", "no-loader", "unlisted")


@dataclass
class Rollout:
    turn: Turn
    board: Board
    budget: SharedBudget
    publish: Callable[[], None] = lambda: None  # writes the report

    @property
    def _host(self) -> str:
        return self.turn.options.host

    @property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self.turn, self.budget)

    def survey(self, place: int) -> Outcome:
        """Changes nothing on the node. `place` is the host's in the inventory."""
        self.budget.require_cluster()
        # A pull or a build can outlast the silence after which a peer stops waiting for this run.
        with self.budget.kept_alive():
            seen = self.turn.run(check_mode=True)
        due = seen.outcome.changed and not seen.outcome.failed
        if self.turn.options.check_mode or seen.outcome.left_alone:
            entry = HostEntry(
                place, replace(seen.outcome, rollout=_state_after_survey(seen.outcome, due)), predicted=seen.predicted
            )
            self.board.put(entry)
            return entry.outcome
        outcome, mark, out = self.turn.announce(_as_it_is(seen.outcome), in_turn=False)[0], None, ""
        notes: tuple[str, ...] = ()
        try:
            mark, out = self._unfinished(seen)
            notes = self.budget.join(due or mark is not None)
            outcome = replace(outcome, warnings=(*outcome.warnings, *notes))
            self._scheduler.count_fleet()
        except KmodError as error:
            outcome = also_failed(outcome, str(error))
        self.turn.resumed = mark
        unfinished, outcome = self.turn.unfinished(), self.turn.with_others_named(outcome)
        resumes = mark is not None and bool(unfinished or not self.turn.left_for(outcome))
        keys = tuple(dict.fromkeys((*seen.impact.keys, *unfinished)))
        stopped = ", ".join(driver.name for driver in not_running(seen))
        if outcome.failed or not (due or resumes):
            phase = ""
        elif mark or (keys and (stopped or out == "cordoned")):
            phase = "mend"
        else:
            phase = "roll" if keys else "settle"
        entry = HostEntry(
            place,
            replace(outcome, rollout=_state_after_survey(outcome, bool(phase))),
            phase,
            keys,
            seen.node_name,
            mark,
        )
        with self.budget.edit() as tally:
            if phase or outcome.failed or any(driver.state not in _IDLE for driver in outcome.drivers):
                tally.fleet[self._host] = seen.node_name
                tally.has_percentage |= self.turn.policy.has_percentage
                tally.changes = list(dict.fromkeys((*tally.changes, *_changes(outcome))))
            if outcome.unreachable or stopped:
                tally.down[self._host] = "unreachable" if outcome.unreachable else f"{stopped} is not running"
            if outcome.failed and not outcome.unreachable:
                tally.failed.append(self._host)
        self.board.put(replace(entry, notes=notes))
        return entry.outcome

    def _unfinished(self, seen: NodeRun) -> tuple[cordons.Mark | None, str]:
        client, drivers = self.turn.connect() if seen.node_name else None, seen.outcome.drivers
        if client is None or (drivers and all(driver.state == "paused" for driver in drivers)):
            return None, ""
        node = client.get(Ref("nodes", seen.node_name))
        return cordons.read_mark(node), cordons.why_unavailable(node)

    def act(self, phase: str, entry: HostEntry) -> Outcome:
        """For a host that is due in this phase."""
        self.turn.resumed = entry.mark
        if phase == "finish":
            return self._finish(entry)
        # The first host to reach a phase queues all that are due in it, so that they go in the inventory's order.
        with self.budget.edit() as tally:
            if tally.phase != phase:
                tally.phase = phase
                tally.queue = {one.outcome.host: one.place for one in self.board.entries() if one.phase == phase}
        return self._roll(entry)

    def _roll(self, entry: HostEntry) -> Outcome:
        """Waits for the host's turn, and takes it."""
        with interrupts_deferred():
            try:
                canary = self._scheduler.await_turn(entry)
            except KmodError as error:
                return self._give_up(entry, error)
            if canary is None:
                return entry.outcome
            outcome = cut_short = also_failed(_in_doubt(entry), "its turn was cut short")
            try:
                with self.budget.kept_alive():
                    self._post(replace(entry, outcome=replace(_in_doubt(entry), rollout="changing")))
                    outcome = self._change(entry)
            finally:
                if outcome is cut_short:  # as by the task's timeout. The node may be in mid-change
                    self.turn.tried, self.turn.serving = True, False
                warnings = tuple(dict.fromkeys((*outcome.warnings, *entry.notes)))
                outcome = replace(outcome, rollout=_state_after_turn(outcome, entry), warnings=warnings)
                self._post(replace(entry, outcome=outcome, phase="", undo=tuple(self.turn.undo)))
                self._end_turn(outcome, canary)
            return outcome

    def _finish(self, entry: HostEntry) -> Outcome:
        """If the rollout has stopped, says so of a node that it did not reach, or rolls back one that it changed."""
        if entry.undo and self.turn.policy.roll_back:
            with interrupts_deferred():
                self._scheduler.await_peers()
        with self.budget.edit() as tally:
            tally.check_failures(self.turn.policy)
            # A job that leaves work undone must not end as a success.
            blamed = bool(entry.phase and tally.stopped and not (tally.failed or tally.blamed))
            tally.blamed |= blamed
        outcome = entry.outcome
        if blamed:
            outcome = replace(also_failed(outcome, f"the rollout stopped: {tally.stopped}"), rollout="skipped")
        elif entry.phase and tally.stopped:
            warnings = (*outcome.warnings, f"not changed, because the rollout stopped: {tally.stopped}")
            outcome = replace(outcome, rollout="skipped", warnings=warnings)
        elif entry.undo and tally.stopped and self.turn.policy.roll_back and not tally.cancelled:
            with interrupts_deferred():
                outcome = self._roll_back(entry, tally.stopped)
                self._post(replace(entry, outcome=outcome, undo=()))
            return outcome
        self.board.put(replace(entry, outcome=outcome))
        return outcome

    def _change(self, entry: HostEntry) -> Outcome:
        client, turn = self.turn.connect(), self.turn
        if client and entry.node and entry.phase == "roll":
            try:
                # The Pods of a Node that is not ready would never be seen to go.
                Readiness(client, entry.node, turn.options.label_prefix, turn.policy, turn.options.tell).wait()
            except KmodError as error:
                return also_failed(entry.outcome, f"{error}. Nothing was changed.")
        return turn.forward()

    def _give_up(self, entry: HostEntry, error: KmodError) -> Outcome:
        with self.budget.edit() as tally:
            tally.leave_queue(self._host)
            tally.stop(str(error), cancelled=isinstance(error, InterruptError), crowded=isinstance(error, NoRoomError))
            tally.blamed = True
        if isinstance(error, InterruptError):
            return entry.outcome
        outcome = replace(also_failed(entry.outcome, f"the rollout stopped: {error}"), rollout="skipped")
        self._post(replace(entry, outcome=outcome, phase=""))
        return outcome

    def _end_turn(self, outcome: Outcome, canary: bool) -> None:
        host, turn = self._host, self.turn
        with self.budget.edit() as tally:
            del tally.active[host]
            if is_interrupted():
                tally.stop("the run was interrupted", cancelled=True)
            if not turn.serving:
                tally.down[host] = LEFT_DOWN[outcome.failed]
            elif not outcome.failed:
                tally.down.pop(host, None)
            if not outcome.failed:
                tally.proofs.update({key: tally.proofs.get(key, 0) + 1 for key in turn.started})
            elif not is_interrupted():
                tally.count_failure(host, turn.policy, canary and turn.tried)

    def _roll_back(self, entry: HostEntry, reason: str) -> Outcome:
        if obstacle := self._scheduler.await_rollback(entry):
            return replace(entry.outcome, warnings=(*entry.outcome.warnings, f"not rolled back, because {obstacle}"))
        stranded = True
        try:
            self.turn.undo = list(entry.undo)
            with self.budget.kept_alive():
                outcome = self.turn.back(entry.outcome)
            stranded = self.turn.stranded
        finally:
            with self.budget.edit() as tally:
                del tally.active[self._host]
                tally.stranded += [self._host] if stranded else []
        if outcome.failed:
            return replace(outcome, rollout="failed")
        if not is_rolled_back(outcome, [desired.key for desired in entry.undo]):
            return replace(outcome, warnings=(*outcome.warnings, "not all of its drivers were rolled back"))
        warnings = (*outcome.warnings, f"rolled back, because the rollout stopped: {reason}")
        return replace(outcome, rollout="rolled-back", warnings=warnings)

    def _post(self, entry: HostEntry) -> None:
        self.board.put(entry)
        # A report that cannot be written fails the rollout's last task, not a node in mid-change.
        with contextlib.suppress(KmodError), self.board.locked():
            self.publish()


def withdraw(board: Board, budget: SharedBudget | FileBudget, entry: HostEntry) -> None:
    """For a host that cannot take part at all."""
    board.put(replace(entry, phase="", undo=()))
    with budget.edit() as tally:
        tally.leave_queue(entry.outcome.host)
        tally.fleet.setdefault(entry.outcome.host, "")
        tally.failed.append(entry.outcome.host)


def _changes(outcome: Outcome) -> list[str]:
    """By which runs know that they make the same change."""
    wanted = {one.key: one.wanted for one in outcome.drivers if one.state not in _IDLE}
    return [f"{key}@{(build.version or build.build_id[:12]) if build else ''}" for key, build in wanted.items()]


def _as_it_is(outcome: Outcome) -> Outcome:
    drivers = tuple(replace(driver, changed=False, reloaded=False, steps=()) for driver in outcome.drivers)
    return replace(outcome, changed=False, steps=(), drivers=drivers)


def _in_doubt(entry: HostEntry) -> Outcome:
    drivers = (
        replace(driver, state="unknown", ready=None, running=None) if driver.key in entry.keys else driver
        for driver in entry.outcome.drivers
    )
    return replace(entry.outcome, drivers=tuple(drivers))


def _state_after_survey(outcome: Outcome, due: bool) -> RolloutState:
    return "failed" if outcome.failed else "waiting" if due else "unchanged"


def _state_after_turn(outcome: Outcome, entry: HostEntry) -> RolloutState:
    return "failed" if outcome.failed else "updated" if outcome.changed or entry.mark else "unchanged"

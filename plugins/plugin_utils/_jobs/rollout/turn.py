"""One node's turn in a rollout: change it, see it back in service or undo the change, and open it again."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._errors import KmodError
from ....module_utils._plan.goals import DesiredDriver
from ... import _cluster, _spec
from ..._cluster.api.client import OutageError, Ref
from ..._cluster.node import cordons
from ..._images import Images
from ..._models.outcome import Outcome, also_failed
from ..._models.waiting import attempts
from ..apply.job import apply
from ..apply.link import Link
from ..apply.node_lookup import NodeLookup
from ..apply.options import Options
from ..apply.rollback import after_undoing, way_back
from ..build import ImageBuilder
from .draining import Draining
from .policy import RolloutPolicy
from .readiness import OutOfServiceError, Readiness


@dataclass
class Pass:
    """One run of `apply` within a rollout."""

    outcome: Outcome
    predicted: Outcome | None
    draining: Draining | None  # None if the node could not be read

    @property
    def node(self) -> str:
        return self.draining.node_lookup.node.name if self.draining and self.draining.node_lookup.node else ""

    @property
    def client(self) -> _cluster.Client | None:
        """None unless the machine has a Node."""
        return self.draining.node_lookup.client if self.draining and self.node else None


@dataclass
class Turn:
    spec: _spec.Spec
    options: Options
    policy: RolloutPolicy
    link: Link
    images: Images
    connect: Callable[[], _cluster.Client | None]
    image_builder: ImageBuilder
    undo: list[DesiredDriver] = field(default_factory=list)  # of the changes that stand
    started: tuple[str, ...] = ()  # the drivers that were really loaded
    tried: bool = False  # the node itself was acted on
    serving: bool = True
    resumed: cordons.Mark | None = None  # of an earlier run

    def __post_init__(self) -> None:
        for name in self.policy.strangers(self._keys):
            warning = f"kernel_modules_rollout_resources names {name}, which is not among this host's drivers"
            self.spec = replace(self.spec, warnings=(*self.spec.warnings, warning))
        if self.policy.strategy == "recreate":
            drivers = tuple(replace(driver, activate="reboot") for driver in self.spec.drivers)
            self.spec = replace(self.spec, drivers=drivers)
            self.options = replace(self.options, activate="reboot", reboot=True)

    def run(self, imposed: Sequence[DesiredDriver] | None = None, check_mode: bool = False) -> Pass:
        made: list[Draining] = []

        def release_with(options: Options, node_lookup: NodeLookup) -> Draining:
            made.append(Draining(options, node_lookup, policy=self.policy, drivers=self.spec.drivers))
            return made[0]

        options = replace(self.options, check_mode=check_mode, pull_ahead=not self.options.check_mode)
        tools = (self.link, self.images, self.connect)
        outcome, predicted = apply(self.spec, options, *tools, release_with, imposed, image_builder=self.image_builder)
        for draining in made:
            outcome = replace(outcome, warnings=(*outcome.warnings, *draining.warnings))
            outcome = draining.reopened(outcome) if check_mode else outcome
        return Pass(outcome, predicted, made[0] if made else None)

    @property
    def _keys(self) -> list[str]:
        return [driver.key for driver in self.spec.drivers]

    def left_for(self, outcome: Outcome) -> list[str]:
        """The drivers outside the input for which an earlier run left the Node closed, if they are still installed."""
        installed = {one.key for one in outcome.drivers if one.state != "absent"}
        return [key for key in self.resumed.unproven(self._keys) if key in installed] if self.resumed else []

    def unfinished(self) -> list[str]:
        """The drivers of an earlier run's turn that this one is to finish."""
        mark = self.resumed or cordons.Mark()
        return [key for key in mark.ran if key not in mark.unproven(self._keys)]

    def with_others_named(self, outcome: Outcome) -> Outcome:
        notes = (
            f"its Node stays closed for {key}, which an earlier rollout left unfinished: roll that out, or remove it"
            for key in self.left_for(outcome)
        )
        return replace(outcome, warnings=tuple(dict.fromkeys((*outcome.warnings, *notes))))

    def announce(self, outcome: Outcome, in_turn: bool = True) -> Outcome:
        """Labels and events."""
        prefix, turn_of = self.options.label_prefix, self._keys if in_turn else None
        try:
            client = self.connect()
            synced = _cluster.sync_nodes(client, [outcome], prefix, False, turn_of) if client else []
        except KmodError as error:
            return also_failed(outcome, f"its Node was not labelled: {error}")
        for result in synced:
            changed, warnings = outcome.changed or result.changed, (*outcome.warnings, *result.warnings)
            outcome = replace(outcome, node_name=result.node_name, changed=changed, warnings=warnings)
            outcome = also_failed(outcome, f"its Node was not labelled: {result.error}") if result.error else outcome
        return outcome

    def forward(self) -> Outcome:
        done = self.run()
        self._note(done)
        return self._conclude(done.outcome, done, self.resumed is not None)

    def back(self, outcome: Outcome, barren: str = "") -> Outcome:
        """`barren` is a driver that is loaded, but has no working device."""
        desired_drivers, self.undo, self.started = self.undo, [], ()
        done = self.run(desired_drivers)
        outcome = after_undoing(outcome, done.outcome, [desired.key for desired in desired_drivers])
        if any(driver.key == barren and driver.state != "rolled-back" for driver in outcome.drivers):
            return self._left_closed(self._not_ready(outcome, barren), done)
        return self._conclude(outcome, done, unfinished=True)

    def _conclude(self, outcome: Outcome, done: Pass, unfinished: bool) -> Outcome:
        self._outlast_outage(done)
        announced = self.announce(outcome)
        if announced.message != outcome.message:
            # Without its label no plugin starts, and the build is not to blame for that.
            return self._left_closed(announced, done)
        try:
            self._await_service(done, unfinished, {one.key for one in outcome.drivers if one.state != "loaded"})
        except OutOfServiceError as error:
            drivers = tuple(
                replace(driver, failed=True, message=str(error)) if driver.key == error.key else driver
                for driver in announced.drivers
            )
            again = str(error) in announced.message
            outcome = also_failed(
                replace(announced, drivers=drivers), "the rollback did not help" if again else str(error)
            )
            if self.undo:
                return self.back(outcome, error.key)
            return self._left_closed(self._not_ready(outcome, error.key), done)
        except KmodError as error:
            return self._left_closed(also_failed(announced, str(error)), done)
        return self._reopen(announced, done)

    def _outlast_outage(self, done: Pass) -> None:
        client = done.client
        with contextlib.suppress(KmodError):
            for __ in attempts(self.policy.ready_timeout):
                with contextlib.suppress(OutageError):
                    if client:
                        client.get(Ref("nodes", done.node), metadata_only=True)
                    return

    def _not_ready(self, outcome: Outcome, key: str) -> Outcome:
        drivers = (replace(one, ready=False) if one.key == key else one for one in outcome.drivers)
        # What was loaded has been announced already.
        drivers = (replace(one, reloaded=False) for one in drivers)
        return self.announce(replace(outcome, drivers=tuple(drivers)))

    def _note(self, done: Pass) -> None:
        draining = done.draining
        if draining is None:
            return
        changed = [one.key for one in done.outcome.drivers if one.changed and not one.failed]
        mark, unfinished = self.resumed or cordons.Mark(), self.unfinished()
        settled = [
            one.key for one in done.outcome.drivers if one.key in unfinished and one.state in ("loaded", "absent")
        ]
        self.tried = bool(unfinished) or any(one.changed or one.state == "unknown" for one in done.outcome.drivers)
        self.started = tuple({*settled, *(key for key in draining.impact.keys if key in changed)})
        before = draining.before or draining.first_seen
        failed = {one.key for one in done.outcome.drivers if one.failed and one.state != "failed"}
        asked = {driver.key: driver.activate for driver in self.spec.drivers}
        for key in dict.fromkeys((*changed, *(key for key in unfinished if key not in failed))):
            if before:
                self.undo.append(way_back(key, before, mark, asked.get(key) or self.options.activate))

    def _await_service(self, done: Pass, unfinished: bool, behind: set[str]) -> None:
        """`behind` are the drivers that do not run what the input says."""
        draining, outcome = done.draining, done.outcome
        if draining is None or outcome.unreachable:
            raise KmodError("")
        if not (unfinished or outcome.changed or draining.withdrawn):
            return
        client = done.client
        mark = cordons.read_mark(client.get(Ref("nodes", done.node))) if client else None
        keys = {*draining.impact.keys, *(mark.ran if mark else ())}
        states = [one for one in outcome.drivers if one.key in keys]
        had = draining.first_seen.drivers() if draining.first_seen else ()
        for one in states:
            if one.state == "reboot-needed" or (one.wanted and not one.ready and one.key in had):
                raise KmodError(f"{one.name} is not running")
        if client and mark:
            # An older version need not have had the input's plugin.
            ready = {one.key for one in states if one.ready} - behind.difference(mark.serving)
            rebooted = draining.before.session.boot_id if draining.before and "reboot" in outcome.steps else ""
            drivers = [driver for driver in self.spec.drivers if driver.key in ready]
            service = Readiness(client, done.node, self.options.label_prefix, self.policy, self.options.tell)
            service.wait(drivers, mark, rebooted)

    def _left_closed(self, outcome: Outcome, done: Pass) -> Outcome:
        self.serving = False
        note = f"any cordon of ours stays on Node {done.node} until a rollout sees it back in service"
        return also_failed(outcome, note if done.node else "")

    def _reopen(self, outcome: Outcome, done: Pass) -> Outcome:
        others = self.left_for(outcome)
        try:
            if done.client:
                cordons.reopen_node(done.client, done.node, unless=others)
        except KmodError as error:
            return self._left_closed(also_failed(outcome, f"the cordon could not be lifted: {error}"), done)
        self.serving = not others
        return self.with_others_named(done.draining.reopened(outcome) if done.draining and not others else outcome)

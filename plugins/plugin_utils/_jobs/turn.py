"""One node's turn in a rollout: change it, see it back in service or undo the change, and open it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._drivers.goals import Wish
from ...module_utils._errors import KmodError
from .. import _cluster, _spec
from .._cluster import cordons
from .._cluster.client import Ref
from .._images import Images
from .._outcome import Outcome
from .apply import also_failed, apply
from .draining import Draining
from .link import Link
from .options import Options
from .rollout_policy import RolloutPolicy
from .service import OutOfServiceError, Service
from .site import Site
from .undoing import after_undoing, way_back


@dataclass
class Pass:
    """One run of `apply` within a rollout."""

    outcome: Outcome
    predicted: Outcome | None
    draining: Draining | None  # None if the node could not be read

    @property
    def node(self) -> str:
        return self.draining.site.node.name if self.draining and self.draining.site.node else ""


@dataclass
class Turn:
    spec: _spec.Spec
    options: Options
    policy: RolloutPolicy
    link: Link
    images: Images
    connect: Callable[[], _cluster.Client | None]
    undo: list[Wish] = field(default_factory=list)  # of the changes that stand
    started: tuple[str, ...] = ()  # the drivers that were really loaded
    tried: bool = False  # the node itself was acted on
    serving: bool = True

    def __post_init__(self) -> None:
        for name in self.policy.strangers([driver.key for driver in self.spec.drivers]):
            warning = f"kernel_modules_rollout_resources names {name}, which is not among this host's drivers"
            self.spec = replace(self.spec, warnings=(*self.spec.warnings, warning))
        if self.policy.strategy == "recreate":
            drivers = tuple(replace(driver, activate="reboot") for driver in self.spec.drivers)
            self.spec = replace(self.spec, drivers=drivers)
            self.options = replace(self.options, activate="reboot", reboot=True)

    def run(self, imposed: Sequence[Wish] | None = None, check_mode: bool = False) -> Pass:
        made: list[Draining] = []

        def free_with(options: Options, site: Site) -> Draining:
            made.append(Draining(options, site, policy=self.policy, drivers=self.spec.drivers))
            return made[0]

        options = replace(self.options, check_mode=check_mode)
        outcome, predicted = apply(self.spec, options, self.link, self.images, self.connect, free_with, imposed)
        for draining in made:
            steps, warnings = (*draining.steps, *outcome.steps), (*outcome.warnings, *draining.warnings)
            outcome = replace(outcome, steps=steps, warnings=warnings)
        return Pass(outcome, predicted, made[0] if made else None)

    def announce(self, outcome: Outcome) -> Outcome:
        """Labels and events."""
        try:
            client = self.connect()
            synced = _cluster.sync_nodes(client, [outcome], self.options.label_prefix, False) if client else []
        except KmodError as error:
            return also_failed(outcome, f"its Node was not labelled: {error}")
        for result in synced:
            changed, warnings = outcome.changed or result.changed, (*outcome.warnings, *result.warnings)
            outcome = replace(outcome, node_name=result.node_name, changed=changed, warnings=warnings)
            outcome = also_failed(outcome, f"its Node was not labelled: {result.error}") if result.error else outcome
        return outcome

    def forward(self, resumed: cordons.Mark | None = None) -> Outcome:
        done = self.run()
        self._note(done, resumed.ran if resumed else {})
        outcome = self.announce(done.outcome)
        try:
            self._await_service(done, resumed is not None)
        except OutOfServiceError as error:
            blamed = {wish.key for wish in self.undo}
            drivers = tuple(
                replace(driver, failed=True, message=str(error)) if driver.key in blamed else driver
                for driver in outcome.drivers
            )
            outcome = also_failed(replace(outcome, drivers=drivers), str(error))
            return self.back(outcome, broken=True) if self.undo else self._left_closed(outcome, done)
        except KmodError as error:
            return self._left_closed(also_failed(outcome, str(error)), done)
        return self._reopen(outcome, done)

    def back(self, outcome: Outcome, broken: bool = False) -> Outcome:
        """`broken`: no device works with what is loaded now, so that must not be called ready."""
        wishes, self.undo, self.started = self.undo, [], ()
        done = self.run(wishes)
        outcome = after_undoing(outcome, done.outcome, [wish.key for wish in wishes])
        stay = {wish.key for wish in wishes} - {one.key for one in outcome.drivers if one.state == "rolled-back"}
        if broken and stay:
            drivers = tuple(replace(one, ready=False) if one.key in stay else one for one in outcome.drivers)
            return self._left_closed(self.announce(replace(outcome, drivers=drivers)), done)
        outcome = self.announce(outcome)
        try:
            self._await_service(done, broken)
        except KmodError as error:
            return self._left_closed(also_failed(outcome, f"after the rollback: {error}"), done)
        return self._reopen(outcome, done)

    def _note(self, done: Pass, ran: dict[str, str]) -> None:
        draining = done.draining
        if draining is None:
            return
        changed = [one.key for one in done.outcome.drivers if one.changed and not one.failed]
        self.tried = any(one.changed or one.state == "unknown" for one in done.outcome.drivers)
        self.started = tuple(key for key in draining.impact.keys if key in changed)
        before = draining.before or draining.first_seen
        failed = {one.key for one in done.outcome.drivers if one.failed and one.state != "failed"}
        asked = {driver.key: driver.activate for driver in self.spec.drivers}
        for key in dict.fromkeys((*changed, *(key for key in ran if key not in failed))):
            if before:
                self.undo.append(way_back(key, before, ran, asked.get(key) or self.options.activate))

    def _await_service(self, done: Pass, unfinished: bool) -> None:
        draining, outcome = done.draining, done.outcome
        if draining is None or outcome.unreachable:
            raise KmodError("")
        if not (unfinished or outcome.changed or draining.withdrawn):
            return
        client = draining.site.client
        mark = cordons.read_mark(client.get(Ref("nodes", done.node))) if client and done.node else None
        keys = {*draining.impact.keys, *(mark.ran if mark else ())}
        states = [one for one in outcome.drivers if one.key in keys]
        had = draining.first_seen.drivers() if draining.first_seen else ()
        for one in states:
            if one.state == "reboot-needed" or (one.wanted and not one.ready and one.key in had):
                raise KmodError(f"{one.name} is not running")
        if client and mark:
            ready = {one.key for one in states if one.ready}
            rebooted = draining.before.session.boot_id if draining.before and "reboot" in outcome.steps else ""
            drivers = [driver for driver in self.spec.drivers if driver.key in ready]
            Service(client, done.node, self.options.label_prefix, self.policy).wait(drivers, mark, rebooted)

    def _left_closed(self, outcome: Outcome, done: Pass) -> Outcome:
        self.serving = False
        note = f"Node {done.node} is left as unavailable, with the annotation {cordons.ROLLOUT_KEY}. Run again."
        return also_failed(outcome, note if done.node else "")

    def _reopen(self, outcome: Outcome, done: Pass) -> Outcome:
        client = done.draining.site.client if done.draining and done.node else None
        try:
            if client:
                cordons.reopen_node(client, done.node)
        except KmodError as error:
            return self._left_closed(also_failed(outcome, f"the cordon could not be lifted: {error}"), done)
        self.serving = True
        return outcome

"""The main job on one host: look, decide, deliver, and say what became of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from ....module_utils._commands.converge import Report, unchanged
from ....module_utils._errors import KmodError
from ....module_utils._kernel.names import normalize
from ....module_utils._observe.observed import Observed
from ....module_utils._plan.goals import DesiredDriver
from ....module_utils._plan.plan import has_work, maintenance_due
from ... import _cluster, _spec
from ..._images import Images
from ..._models.outcome import DriverOutcome, Outcome, RebootSafety
from ..._models.waiting import interrupts_deferred
from ..build import ImageBuilder
from ..sources import TargetNode
from .converge import Delivery, inspect
from .decisions import Decider, Decision
from .link import Link, UnreachableError
from .node_agent import agent_for, pause_agent
from .node_lookup import NodeLookup
from .node_metrics import with_metrics
from .options import Options
from .outcome import outcome_of, predict
from .release import DeviceRelease


def apply(
    spec: _spec.Spec,
    options: Options,
    link: Link,
    images: Images,
    connect: Callable[[], _cluster.Client | None],
    release_with: Callable[[Options, NodeLookup], DeviceRelease] = DeviceRelease,
    imposed: Sequence[DesiredDriver] | None = None,
    *,
    image_builder: ImageBuilder,
) -> tuple[Outcome, Outcome | None]:
    """The outcome and, in check mode, what it would be. A failure is an outcome like any other."""
    blank = Outcome(options.host, options.node_name or options.host, warnings=spec.warnings, spoke=spec.spoke)
    if spec.spoke and not spec.drivers and not options.prune:
        return blank, None
    try:
        inspection = inspect(link)
    except KmodError as error:
        unknown = tuple(DriverOutcome(driver.name, driver.namespace, "unknown") for driver in spec.drivers)
        return failure(replace(blank, drivers=unknown), error), None
    observed = inspection.observed
    node_lookup = NodeLookup(connect, (blank.node_name, inspection.facts["hostname"]))
    target_node = TargetNode(link, options, observed)
    decider = Decider(spec, options, images, node_lookup, observed, inspection.facts, target_node, image_builder)
    decided = decider.decide() if imposed is None else decider.impose(imposed)
    decisions = [_explained(decision) for decision in decided]
    blank = replace(
        blank,
        hostname=inspection.facts["hostname"],
        kernel=observed.kernel,
        architecture=observed.machine,
        steps=tuple(target_node.steps),
        warnings=(*spec.warnings, *target_node.warnings, *_remarks(spec, decisions, options, observed)),
    )
    options = replace(options, agent=agent_for(options.agent, decisions, observed))
    device_release = release_with(options, node_lookup)
    device_release.first_seen = observed
    device_release.frozen = [decision.key for decision in decisions if decision.state in ("paused", "held")]
    present = _present(spec, inspection.modules)
    if options.paused or (node_lookup.node and node_lookup.node.paused):
        return outcome_of(blank, decisions, pause_agent(link, options, observed), observed, present), None
    desired_drivers = [decision.desired for decision in decisions if decision.desired]
    if options.state != "query" and any(decision.failed for decision in decisions):
        # Nothing that was asked for is done, but a change that was cut short does not wait for good input.
        desired_drivers = []
        if not observed.interrupted:
            refused = outcome_of(blank, decisions, Report(), observed, present)
            return with_metrics(refused, link, options, observed, observed), None
    with interrupts_deferred() if node_lookup.node and not options.dry else contextlib.nullcontext():
        try:
            report = Delivery(link, images, options, device_release, target_node).deliver(desired_drivers, inspection)
        except KmodError as error:
            lost = _lost(
                outcome_of(blank, decisions, Report(), observed, present), desired_drivers, error, options, observed
            )
            return device_release.label_again(device_release.told_in(lost, blank.steps)), None
        after = report.observed or observed
        present = present if after.session.boot_id == observed.session.boot_id else []
        outcome = device_release.label_again(
            device_release.told_in(outcome_of(blank, decisions, report, after, present), blank.steps)
        )
    if options.state == "query":
        drivers = tuple(replace(driver, changed=False, reloaded=False) for driver in outcome.drivers)
        warnings = (
            *outcome.warnings,
            *(f"the next apply will {line}" for line in report.maintenance or maintenance_due(observed)),
        )
        return replace(outcome, changed=False, drivers=drivers, warnings=warnings), None
    outcome = with_metrics(outcome, link, options, observed, after, undoing=imposed is not None)
    return outcome, predict(outcome, report) if options.check_mode else None


def failure(outcome: Outcome, error: KmodError) -> Outcome:
    return replace(outcome, failed=True, unreachable=isinstance(error, UnreachableError), message=str(error))


def _present(spec: _spec.Spec, loaded: Sequence[str]) -> list[str]:
    """The drivers whose main module is loaded, and those that name none to look for."""
    mains = {driver.key: driver.loader.settings.modules[-1:] for driver in spec.drivers if driver.loader}
    return [key for key, main in mains.items() if all(normalize(name) in loaded for name in main)]


def _explained(decision: Decision) -> Decision:
    return replace(decision, message=unchanged(decision.message)) if decision.failed else decision


def _remarks(spec: _spec.Spec, decisions: list[Decision], options: Options, observed: Observed) -> list[str]:
    remarks = []
    if not spec.drivers and not options.prune and options.state != "query":
        remarks.append(_spec.NO_DRIVER)
    for decision in decisions:
        if decision.state == "unlisted" and options.state == "present":
            remarks.append(f"{decision.key}: {decision.message}")
        elif decision.state == "not-selected" and decision.key in observed.drivers():
            remarks.append(f"{decision.message}. It stays; `kernel_modules_prune: true` would remove it")
        elif decision.state in ("held", "no-mapping") and not decision.failed:
            remarks.append(decision.message)
    return remarks


def _lost(
    outcome: Outcome, desired_drivers: list[DesiredDriver], error: KmodError, options: Options, observed: Observed
) -> Outcome:
    """A driver that was being changed when the node fell silent cannot be vouched for."""
    silent = isinstance(error, UnreachableError) and not options.dry
    touched = {desired.key for desired in desired_drivers if has_work([desired], observed, options.policy)}
    drivers = []
    for driver in outcome.drivers:
        if driver.key in touched:
            driver = replace(driver, state="failed", failed=True, message=str(error))
            driver = replace(driver, state="unknown", ready=False, running=None) if silent else driver
        drivers.append(driver)
    return failure(replace(outcome, drivers=tuple(drivers), reboot=RebootSafety() if silent else outcome.reboot), error)

"""The node's end of the link: what the controller can ask of it.

Every module enters here. Ansible ships only what a module imports, and each must be able to install the same runtime.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Dict, Optional, Sequence

from ._codec import encode
from ._devices.facts import gather_facts
from ._devices.wishes import Preparation
from ._drivers import agent_units, detached, intree_removal, metrics, summary
from ._drivers.converge import Report, Request, converge
from ._drivers.goals import resolved
from ._drivers.ignored_settings import warnings_of
from ._drivers.lock import locked
from ._drivers.metrics_file import Metrics
from ._drivers.offers import offers
from ._drivers.state import for_kernel
from ._inspection import await_boot, inspect, inspection, privileged_node
from ._kernel.loaded import loaded_modules
from ._kernel.names import normalize
from ._kernel.node import DEFAULT_TIMEOUT, Node
from ._runtimes.orders import Pull

if TYPE_CHECKING:
    from ._devices.findings import Prepared


@dataclass(frozen=True)
class Call:
    operation: str  # inspect, kernels, pull, devices, converge, follow, metrics or tell-agent
    request: Request = Request()
    timeout: int = DEFAULT_TIMEOUT
    answer: str = ""
    pull: Optional[Pull] = None
    devices: Optional[Preparation] = None
    metrics: Optional[Metrics] = None


def serve(node: Node, call: Call, check_mode: bool) -> Dict[str, Any]:
    if call.operation == "kernels":
        return {"running": node.kernel, "offers": encode(offers(node)), "facts": gather_facts(node)}
    if call.pull:
        from ._runtimes.pulling import pull  # few calls need it

        return {"payload": encode(pull(node, call.pull))}
    if call.operation == "devices":
        prepared = prepare_devices(node, call.devices or Preparation(), check_mode)
        return {"prepared": encode(prepared), "facts": gather_facts(node)}
    if call.operation == "follow":
        return {"progress": encode(detached.follow(node, call.request.ticket, call.answer))}
    if call.operation == "tell-agent":
        with locked(node):
            return {"steps": agent_units.configure(node, call.request.policy.agent)}
    if call.metrics:
        with locked(node):
            return {"problems": metrics.configure(node, call.metrics)}
    if call.operation == "converge":
        report = change(node, call.request, check_mode)
        if report.must_detach:
            detached.start(node, call.request)
        return {"report": encode(report)}
    return inspection(node)


def describe_node(node: Node, modules: Sequence[str]) -> Dict[str, Any]:
    observed, facts = inspect(node)
    loaded = {**observed.loaded, **loaded_modules(node, map(normalize, modules))}
    return {**summary.describe(observed, loaded), "facts": facts}


def remove_in_tree(modules: Sequence[str], state: str, persistent: bool, check_mode: bool) -> Report:
    node = privileged_node(changing=not check_mode)
    return change(node, intree_removal.removal_request(node, modules, state, persistent), check_mode)


def change(node: Node, request: Request, check_mode: bool) -> Report:
    await_boot(node)
    report = converge(node, request, check_mode)
    wishes = (resolved(wish, report.observed) if report.observed else wish for wish in request.wishes)
    builds = {wish.key: build for wish in wishes if (build := for_kernel(wish.builds, node.kernel))}
    report.warnings += [line for lines in warnings_of(node, builds).values() for line in lines]
    return report


def prepare_devices(node: Node, request: Preparation, check_mode: bool) -> "Prepared":
    from ._drivers.preparation import prepare  # a run on drivers alone has no need of it

    await_boot(node)
    return prepare(node, request, check_mode)

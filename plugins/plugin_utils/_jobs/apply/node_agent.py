"""What a run asks of the agent that looks after a node between runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....module_utils._agent import Call
from ....module_utils._commands.converge import Report, Request
from ....module_utils._errors import KmodError
from ....module_utils._observe.observed import Observed
from ....module_utils._plan.plan import Policy
from ....module_utils._store.state import Agent, is_driver
from ... import _cluster
from .decisions import Decision
from .link import Link
from .options import Options

_SHORTEST, _LONGEST = 10, 86400


def requested_agent(arguments: Mapping[str, Any], host: str) -> Agent | None:
    """None leaves each node's agent as it is."""
    if arguments["agent"] != "present":
        return Agent() if arguments["agent"] == "absent" else None
    interval, path = arguments["agent_interval"], arguments.get("agent_kubeconfig") or ""
    if not _SHORTEST <= interval <= _LONGEST:
        raise KmodError(f"agent_interval: must be from {_SHORTEST} to {_LONGEST} seconds, not {interval}")
    if path and not (path.startswith("/") and path.isprintable()):
        raise KmodError(f"agent_kubeconfig: {path!r} must be an absolute path on the node")
    return Agent(
        enabled=True,
        repair=arguments["agent_repair"],
        labels=arguments["agent_labels"],
        interval=interval,
        kubeconfig=path,
        node_name=arguments.get("node_name") or host,
        label_prefix=_cluster.check_prefix(arguments["label_prefix"]),
    )


def agent_for(requested: Agent | None, decisions: Sequence[Decision], observed: Observed) -> Agent | None:
    """The setting that this node is to store, with the drivers that are paused."""
    current = observed.state.agent
    agent = requested or current
    if not agent.enabled:
        return agent
    known = set(filter(is_driver, observed.drivers()))
    states = {**dict.fromkeys(known, "present"), **{one.key: one.desired.state for one in decisions if one.desired}}
    if not observed.systemd or set(states.values()) <= {"absent"}:
        return None
    paused = {one.key for one in decisions if one.state == "paused"}
    # A driver that is not in this run's input stays paused, since the run cannot know that its pause is over.
    paused.update(one.key for one in decisions if one.state == "unlisted" and one.key in current.paused)
    return replace(agent, paused=tuple(sorted(known & paused)))


def pause_agent(link: Link, options: Options, observed: Observed) -> Report:
    """The one write to a paused host. The agent can see a Node's annotation for itself, but not a host's variable."""
    current = observed.state.agent
    paused = replace(current, paused=tuple(filter(is_driver, observed.drivers())))
    if not (options.paused and current.repair) or paused == current or options.state == "query":
        return Report()
    try:
        if not options.check_mode:
            link.call(Call("tell-agent", Request(policy=Policy(agent=paused))))
    except KmodError as error:
        return Report(error=f"the node agent was not told of the pause: {error}")
    return Report(maintenance=["pause the node agent's repairs"])

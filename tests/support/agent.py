"""The node's agent on a fake machine."""

from ansible_collections.baremetal.kmod.plugins.module_utils._commands.agent import Tick
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.node_agent import requested_agent
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.declarations import AGENT


def agent(state="present", **arguments):
    """What `kmod` makes of these options."""
    defaults = {name: option.default for name, option in AGENT.items()}
    return requested_agent({**defaults, "label_prefix": "kmm.node.kubernetes.io", "agent": state, **arguments}, "edge")


def add_systemctl(machine):
    machine.add_program("systemctl", lambda *_: Result(0, ""))


def tick(machine):
    """Its exit status, and what it said."""
    machine.commands.clear()
    run = Tick(machine.node())
    run.run()
    return run.status, "\n".join(run.lines)

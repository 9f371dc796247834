"""The steps that change devices. Each goes from whatever it finds, so an undo can be repeated or come first."""

import contextlib
from dataclasses import dataclass, replace
from typing import Tuple

from .._devices import pci
from .._devices.idxd import NotReadyError
from .._devices.setups import Setup, vf_of
from .._devices.transition import Transition
from .._errors import KmodError, StuckKernelError
from .._kernel.deadline import Deadline
from .._kernel.node import Node
from .steps import Step

# Some drivers take their devices only after the load has returned.
_PROBE_PATIENCE = 30.0


@dataclass(frozen=True)
class SetUpDevice(Step):
    target: Setup
    before: Setup
    lines: Tuple[str, ...] = ()

    def describe(self) -> str:
        return "\n".join(self.lines)

    def do(self, node: Node) -> None:
        _reach(node, self.target)

    def undo(self, node: Node) -> None:
        _reach(node, self.before, idle_links=False)


@dataclass(frozen=True)
class VacateDevice(Step):
    """Before its driver goes. Some drivers would leave their VFs behind, with nobody to serve them."""

    setup: Setup

    def describe(self) -> str:
        return f"{self.setup.address}: remove its VFs" if self.setup.vfs else ""

    def do(self, node: Node) -> None:
        _vacate(node, self.setup.address)

    def undo(self, node: Node) -> None:
        _bring_back(node, self.setup)


@dataclass(frozen=True)
class RestoreDevice(Step):
    setup: Setup
    required: bool  # a new build that cannot do it is rolled back

    def describe(self) -> str:
        return f"{self.setup.address}: bring back its {'VFs' if self.setup.vfs else 'settings'}"

    def do(self, node: Node) -> None:
        try:
            _bring_back(node, self.setup)
        except StuckKernelError:
            raise
        except KmodError as error:
            if self.required:
                raise KmodError(f"the new driver cannot set {self.setup.address} up as it was: {error}") from None

    def undo(self, node: Node) -> None:
        _vacate(node, self.setup.address, idle_links=False)


def _reach(node: Node, target: Setup, idle_links: bool = True) -> None:
    """An undo passes over an interface that is merely up: a network manager does that to every new one."""
    transition = Transition(node, target)
    transition.check_use(idle_links)
    transition.perform()


def _vacate(node: Node, address: str, idle_links: bool = True) -> None:
    """A driver that cannot be asked to remove its VFs, as when a parameter made them, does so as it is unloaded."""
    transition = Transition(node, Setup(address, vfs=0))
    transition.check_use(idle_links)
    if transition.had:
        with contextlib.suppress(pci.UnsupportedError):
            pci.put(node, address, "sriov_numvfs", 0)


def _bring_back(node: Node, setup: Setup) -> None:
    for last in Deadline(min(_PROBE_PATIENCE, node.timeout)).poll(0.1):
        made = len(pci.vfs_of(node, setup.address))
        if made and made != setup.vfs:  # by `post_load` or a parameter, so the user asked for them
            return
        shown = {name for name in setup.attributes if vf_of(name) is not None or pci.has(node, setup.address, name)}
        # A driver of another version need not have every attribute.
        target = replace(setup, attributes={name: setup.attributes[name] for name in shown}) if last else setup
        try:
            Transition(node, target).check()
            break
        except NotReadyError:
            if last:
                raise
    _reach(node, target, idle_links=False)

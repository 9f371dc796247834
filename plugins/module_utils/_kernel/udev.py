"""udev, which loads modules too."""

import os

from .node import Node

_PATIENCE = 60
_PROMPT = "/run/udev/rules.d/99-baremetal-kmod-reload.rules"


def settle(node: Node) -> None:
    """Waits, with a bound, for the events that udev has begun or queued."""
    if node.exists("/run/udev/queue"):
        node.ask("udevadm", "settle", f"--timeout={min(_PATIENCE, node.timeout / 2):.0f}")


def reload(node: Node) -> None:
    """udevd does not notice a modprobe.d folder that was made after it started."""
    if not node.exists("/run/udev/control"):
        return
    # From systemd 252 on, udevd ignores the request unless one of the files that it watches has changed.
    os.makedirs(node.at(os.path.dirname(_PROMPT)), exist_ok=True)
    with open(node.at(_PROMPT), "w", encoding="ascii") as file:
        file.write("# Makes udevd reload.\n")
    node.ask("udevadm", "control", "--reload")
    os.unlink(node.at(_PROMPT))

"""udev, which loads modules too."""

from .node import Node

_PATIENCE = 60


def settle(node: Node) -> None:
    """Waits, with a bound, for the events that udev has begun or queued."""
    if node.exists("/run/udev/queue"):
        node.ask("udevadm", "settle", f"--timeout={min(_PATIENCE, node.timeout / 2):.0f}")


def reload(node: Node) -> None:
    """udevd does not notice a modprobe.d folder that was made after it started."""
    if node.exists("/run/udev/control"):
        node.ask("udevadm", "control", "--reload")

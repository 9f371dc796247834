"""What every container runtime offers, and how its program is run."""

from __future__ import annotations

from typing import ContextManager, Protocol, Sequence

from .._errors import KmodError
from .._kernel.node import Node
from .request import PULL_SECONDS, Login

# Named for the image, since a runtime would take what an interrupted run left under the same name for this one's.
MOUNT_NAME = "baremetal-kmod.image."


class Runtime(Protocol):
    name: str

    def find(self, image: str) -> str:
        """The image's ID; empty if the runtime does not have it."""

    def pull(self, image: str, login: Login | None) -> None:
        """Brings the image into the runtime's own storage."""

    def mounted(self, identity: str) -> ContextManager[str]:
        """The folder in which the image's files are seen."""


def run(node: Node, argv: Sequence[str]) -> str:
    """The last line that it prints."""
    result = node.run(argv, PULL_SECONDS)
    if result.code != 0:
        raise KmodError(f"no end within {PULL_SECONDS} s" if result.code is None else " ".join(result.tail(3).split()))
    return result.tail(1)

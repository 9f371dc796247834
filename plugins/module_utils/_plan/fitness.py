"""Whether a build can run on a kernel, as far as its description tells."""

from __future__ import annotations

from .._errors import KmodError
from .._kernel.architectures import ARCHITECTURES, architecture_of
from .._store.state import Build


class VermagicError(KmodError):
    """A module was built for another kernel release."""


def check_fitness(build: Build, kernel: str, machine: str) -> None:
    architecture = architecture_of(machine)
    for name, file in build.payload.modules.items():
        if architecture in ARCHITECTURES and file.architecture != architecture:
            raise KmodError(
                f"{name} in {build.source} is built for {file.architecture}, and this node is {architecture}. "
                "Use a build for this architecture."
            )
        # With symbol versions the kernel itself would skip this test, and load a module built for any release.
        if file.vermagic.partition(" ")[0] != kernel and not build.settings.force_vermagic:
            raise VermagicError(
                f"{name} in {build.source} has the vermagic '{file.vermagic}', so it was not built for {kernel}. "
                "Map this kernel to a build made for it."
            )

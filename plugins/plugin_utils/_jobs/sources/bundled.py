"""A driver's files in the run's bundle."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._errors import KmodError
from ....module_utils._store.model import Payload
from ..._images import Bundle
from ..._images.bundle.index import Kit
from ..._models.source import Source
from ..build import BuildTarget
from .base import PayloadSource


class BundledFiles(PayloadSource):
    def applies(self) -> bool:
        return self._kit() is not None

    def payload(self, location: Source, modules: Sequence[str]) -> Payload:
        """The modules were chosen when the bundle was written."""
        bundle, kit = self.images.bundle, self._kit()
        return bundle.payload(kit) if bundle and kit else Payload()

    def _kit(self) -> Kit | None:
        member = self.images.bundle.member(self.target.driver.key) if self.images.bundle else None
        return member.kit(self.target.kernel, self.target.machine) if member else None


def check_bundle_has(bundle: Bundle | None, target: BuildTarget) -> None:
    """A kernel that a bundle was not made for is an error, even where an unmapped one may be skipped."""
    driver, kernel, machine = target.driver, target.kernel, target.machine
    member = bundle.member(driver.key) if bundle else None
    if bundle is None or member is None or "mappings" not in member.entry or kernel in member.unmapped:
        return
    if member.kit(kernel, machine) is None:
        raise KmodError(
            f"{driver.name}: the bundle {bundle.path.name} has nothing for kernel {kernel} ({machine}); it holds "
            f"{', '.join(map(str, member.payloads)) or 'no kernel'}. Make it again with this kernel among "
            "`kernel_modules_kernels`."
        )

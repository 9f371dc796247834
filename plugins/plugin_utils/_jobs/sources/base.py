"""The one interface by which `apply`, `build`, `bundle` and `preflight` get a driver's files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....module_utils._codec import fingerprint
from ....module_utils._store.model import Payload
from ....module_utils._store.state import Build
from ... import _spec
from ..._images import Images
from ..._models.source import Source
from ..build import BuildTarget, ImageBuilder, ImageState, Prepared
from .node import TargetNode


@dataclass
class PayloadSource(ABC):
    """One driver's files for one kernel. Methods raise KmodError, and the caller adds the driver's name.

    `build` calls `prepare`. `bundle` and `preflight` call `prepare` and then `payload`. `apply` calls `build_for`.
    """

    target: BuildTarget
    resolved: _spec.Resolved
    image_builder: ImageBuilder

    @abstractmethod
    def applies(self) -> bool:
        """Whether the input asks for this kind of source."""

    def prepare(self, push: bool = True) -> Prepared:
        """Makes sure that the files exist, by building them if that is due, and says where they are."""
        return Prepared(str(self.location), ImageState.PRESENT, source=self.location)

    def payload(self, location: Source, modules: Sequence[str]) -> Payload:
        """Reads `modules` and the firmware into the controller's cache. `location` is from `prepare`."""
        return self.images.payload(location, self.target.kernel, self.target.machine, modules)

    def build_for(self, node: TargetNode) -> Build:
        """What the node is to have. Override it to use the node's stored copy, or to get the files on the node."""
        payload = self.payload(self.location, self.resolved.modules_from_source)
        return self._build(node, payload, self._fingerprint())

    @property
    def location(self) -> Source:
        """As the input names it."""
        return self.resolved.source or Source()

    @property
    def images(self) -> Images:
        return self.image_builder.images

    def _fingerprint(self, *more: str) -> str:
        """Of what is asked of the source. A node stores it as `Build.request`, so it must stay the same."""
        location = self.location
        return fingerprint(
            [str(location), location.dir_name, location.firmware, self.resolved.modules_from_source, *more]
        )

    def _build(self, node: TargetNode, payload: Payload, request: str) -> Build:
        driver = self.target.driver
        settings = replace(
            self.resolved.settings,
            firmware_folder=node.options.firmware_folder,
            set_firmware_class_path=node.options.set_firmware_class_path,
        )
        secrets = driver.loader.secrets if driver.loader else ()
        name = str(self.resolved.source or "in-tree")
        return Build(settings, payload, driver.version, name, request=request, secrets=secrets)

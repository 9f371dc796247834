"""The sources that need no network: the kernel's own modules, and files on the controller."""

from __future__ import annotations

import os

from ....module_utils._store.model import Payload
from ....module_utils._store.state import Build
from ..._images import ImageNotFoundError
from ..._models.references import split_archive
from ..build import ImageState, Prepared
from .base import PayloadSource
from .node import TargetNode


class InTree(PayloadSource):
    """The node's kernel has the modules, so there are no files."""

    def applies(self) -> bool:
        return self.resolved.source is None

    def prepare(self, push: bool = True) -> Prepared:
        return Prepared("", ImageState.IN_TREE)

    def build_for(self, node: TargetNode) -> Build:
        return self._build(node, Payload(), "")


class LocalFiles(PayloadSource):
    """A folder, a tarball, or an OCI or docker archive."""

    def applies(self) -> bool:
        return self.location.is_local

    def prepare(self, push: bool = True) -> Prepared:
        archive = split_archive(self.location.image or "")
        if not os.path.exists(archive[1] if archive else str(self.location)):
            note = (
                ". What is built or signed is pushed, so name an image in a registry" * self.resolved.is_built_or_signed
            )
            raise ImageNotFoundError(f"{self.location}: no such file or folder on the controller{note}")
        return super().prepare(push)

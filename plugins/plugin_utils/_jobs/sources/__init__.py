"""Where a driver's payload comes from. A new source is a subclass of `PayloadSource`, and a line in `SOURCES`."""

from ... import _spec
from ..build import BuildTarget, ImageBuilder
from .base import PayloadSource, TargetNode
from .local import BundledFiles, InTreeModules, LocalFiles, check_bundle_has
from .pinned import PinnedImage
from .registry import BuiltImage, RegistryImage

__all__ = ["PayloadSource", "TargetNode", "source_for"]

# The first that applies is used.
SOURCES: tuple[type[PayloadSource], ...] = (
    InTreeModules,
    BundledFiles,
    LocalFiles,
    PinnedImage,
    BuiltImage,
    RegistryImage,
)


def source_for(target: BuildTarget, image_builder: ImageBuilder) -> PayloadSource:
    """Fetches nothing. Raises NoMappingError or another KmodError, which names the driver."""
    check_bundle_has(image_builder.images.bundle, target)
    resolved = _spec.resolve(target.driver, target.kernel)
    candidates = (kind(target, resolved, image_builder) for kind in SOURCES)
    return next(source for source in candidates if source.applies())

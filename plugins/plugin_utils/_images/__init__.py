"""From an image, archive, tarball or folder to the files that one kernel needs."""

from .errors import ImageNotFoundError
from .images import Images

__all__ = ["ImageNotFoundError", "Images"]

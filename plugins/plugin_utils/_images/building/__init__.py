"""From a Dockerfile or a source tree to an image. A builder, wherever it is, gets one folder and runs its script."""

from .request import PACKED, RESULT, SCRIPT, SECRET_PARTS, BuildRequest, Compilation
from .sources import SourceTree

__all__ = ["PACKED", "RESULT", "SCRIPT", "SECRET_PARTS", "BuildRequest", "Compilation", "SourceTree"]

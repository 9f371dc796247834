"""From a Dockerfile or a source tree to an image. A builder, wherever it is, gets one folder and runs its script."""

from .order import PACKED, RESULT, SCRIPT, SECRET_PARTS, Compilation, Order
from .sources import SourceTree

__all__ = ["PACKED", "RESULT", "SCRIPT", "SECRET_PARTS", "Compilation", "Order", "SourceTree"]

"""What became of the hosts, for people and for programs."""

from .files import check_path, write
from .terminal import table

__all__ = ["check_path", "table", "write"]

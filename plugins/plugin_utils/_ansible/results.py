"""The parts of a task's result that Ansible itself acts on."""

from __future__ import annotations

from typing import Any

_ERRORS_IN_MESSAGE = 10


def as_failure(message: str, unreachable: bool = False) -> dict[str, Any]:
    return {"unreachable" if unreachable else "failed": True, "msg": message}


def as_failures(errors: list[str]) -> dict[str, Any]:
    """For a result that has them all in `errors`."""
    more = ["... and more, in `errors`"] if len(errors) > _ERRORS_IN_MESSAGE else []
    return as_failure("\n".join(errors[:_ERRORS_IN_MESSAGE] + more))


def as_stats(summary: dict[str, Any], partial: bool = False) -> dict[str, Any]:
    """`partial`: Ansible merges it with what the other hosts give."""
    return {"ansible_stats": {"data": {"kernel_modules_summary": summary}, "per_host": False, "aggregate": partial}}

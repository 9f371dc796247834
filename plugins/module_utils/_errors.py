"""The one family of errors that a face turns into a task's failure."""

from __future__ import annotations


class KmodError(Exception):
    """A failure whose text is meant for the operator: what, why, and what to do."""


class StuckKernelError(KmodError):
    """A load or unload hung or oopsed, so only a reboot makes the kernel trustworthy again."""

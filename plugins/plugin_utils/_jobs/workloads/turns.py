"""Slices take turns at a cluster's records, so that none judges by what another is just changing."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator

from ..._cluster.api.client import Client, ForbiddenError
from ..._cluster.coordination import leases
from ..slices import Slicing

_LEASE = "baremetal-kmod-records"
_PATIENCE = 900


@contextlib.contextmanager
def turn_at_records(client: Client, slicing: Slicing) -> Iterator[None]:
    """An account with no right to Leases goes without, as an unsliced run does."""
    with contextlib.ExitStack() as stack:
        if slicing.lock:
            fcntl.flock(stack.enter_context(slicing.lock.open("w")), fcntl.LOCK_EX)
        if slicing.of:
            with contextlib.suppress(ForbiddenError):
                patience, duration = _PATIENCE + slicing.duration, slicing.duration
                stack.enter_context(
                    leases.held(client, slicing.namespace, _LEASE, patience=patience, duration=duration)
                )
        yield

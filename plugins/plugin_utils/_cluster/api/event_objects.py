"""An Event as the API takes it, whatever it is about."""

import secrets
import time

from .client import Object


def unique_name(subject: str) -> str:
    return f"{subject}.{time.time_ns():x}{secrets.token_hex(2)}"


def event_object(
    name: str, annotations: dict[str, str], involved: Object, *, kind: str, reason: str, message: str, moment: str
) -> Object:
    """`kind` is Normal or Warning."""
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "annotations": annotations},
        "involvedObject": involved,
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": "baremetal.kmod"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }

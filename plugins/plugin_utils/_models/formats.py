"""What is stored in a cluster or on an image names its format, so that an older release does not misread it."""

import json
from typing import Any

from ...module_utils._errors import KmodError


def refuse_newer(subject: str, written_as: str, known: int) -> None:
    if written_as.isdecimal() and int(written_as) > known:
        raise KmodError(
            f"{subject} has format {written_as}, but this release knows only {known}: upgrade baremetal.kmod"
        )


def read_json(subject: str, text: str, known: int) -> Any:
    """Raises KmodError if its `format` is newer, and ValueError if it is not JSON."""
    data = json.loads(text)
    if isinstance(data, dict) and isinstance(data.get("format"), int):
        refuse_newer(subject, str(data["format"]), known)
    return data

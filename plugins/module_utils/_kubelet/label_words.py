"""Kubernetes' rule for labels, which the node and the controller must agree on."""

from __future__ import annotations

import re

_LABEL_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_label_word(text: str) -> bool:
    """The form of a label's value, and of its name after the prefix."""
    return bool(_LABEL_WORD.fullmatch(text))

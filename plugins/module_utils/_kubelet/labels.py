"""Which labels are true of a Node. The node's agent and the controller both decide that here."""

from __future__ import annotations

import re
from typing import Any, Mapping

PAUSED = "cluster.x-k8s.io/paused"
# An annotation and a taint, on a Node until its turn in a rollout has ended well. Till then a ready label may be off
# on purpose.
ROLLOUT_KEY = "baremetal.kmod/rollout"
_LABEL_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_paused(metadata: Mapping[str, Any]) -> bool:
    return any(PAUSED in (metadata.get(part) or {}) for part in ("annotations", "labels"))


def is_label_word(text: str) -> bool:
    """The form of a label's value, and of its name after the prefix."""
    return bool(_LABEL_WORD.fullmatch(text))


def driver_label(prefix: str, key: str, ending: str = "ready") -> str:
    """`key` is namespace/name."""
    return f"{prefix}/{key.replace('/', '.')}.{ending}"


def true_labels(prefix: str, running: Mapping[str, str | None]) -> tuple[dict[str, str | None], list[tuple[str, str]]]:
    """`running` has the version of each driver that is ready, which may be empty, and None for one that is not.

    Gives each label's value, or None for a label to be without. Also gives each label that cannot be set, with the
    word that Kubernetes would refuse.
    """
    labels: dict[str, str | None] = {}
    refused = []
    for key, version in running.items():
        for ending, value in (("ready", None if version is None else ""), ("version.ready", version or None)):
            label = driver_label(prefix, key, ending)
            unfit = [word for word in (label.partition("/")[2], value) if word and not is_label_word(word)]
            if value is not None and unfit:
                refused.append((label, unfit[0]))
            # The ready label of a driver `a.version` is also the version label of `a`.
            if labels.get(label) is None:
                labels[label] = None if unfit else value
    return labels, refused

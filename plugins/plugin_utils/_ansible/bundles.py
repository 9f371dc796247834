"""Opens a bundle, and gives its drivers as input."""

from __future__ import annotations

from pathlib import Path

from ansible import constants

from .._images import Bundle
from .._spec.read.bundled import Bundled


def work_folder() -> Path:
    """Ansible's forks share its local temporary folder, and it is removed when the run ends."""
    return Path(constants.DEFAULT_LOCAL_TMP, "bundles")


def open_bundle(path: Path, expected: str | None) -> Bundle:
    return Bundle(path.absolute(), work_folder(), expected)


def as_input(bundle: Bundle | None) -> Bundled | None:
    if bundle is None:
        return None
    drivers = bundle.index.drivers
    return Bundled(bundle.path.name, [one.entry for one in drivers], {one.key: one.cluster_selector for one in drivers})

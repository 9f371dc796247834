"""Opens a bundle, and gives its drivers as input."""

from __future__ import annotations

from pathlib import Path

from .._images import Bundle
from .._spec.read.bundled import Bundled
from .internals import run_folder


def work_folder() -> Path:
    return run_folder() / "bundles"


def open_bundle(path: Path, expected: str | None) -> Bundle:
    return Bundle(path.absolute(), work_folder(), expected)


def as_input(bundle: Bundle | None) -> Bundled | None:
    if bundle is None:
        return None
    drivers = bundle.index.drivers
    return Bundled(bundle.path.name, [one.entry for one in drivers], {one.key: one.cluster_selector for one in drivers})

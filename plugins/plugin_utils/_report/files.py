"""Writing the report."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._errors import KmodError
from .._models.clock import timestamp
from .._models.outcome import Outcome
from .._models.preflight import Matrix
from .content import document
from .page import page


def check_path(path: Path) -> None:
    """Refuse, before any host is changed, a path that `write` could not use."""
    if path.suffix.lower() not in (".json", ".html"):
        raise KmodError(f"report {path}: the name must end in .json or .html")
    if os.path.isdir(path):
        raise KmodError(f"report {path}: that is a folder")
    nearest = next(folder for folder in Path(os.path.realpath(path)).parents if os.path.exists(folder))
    if not nearest.is_dir():
        raise KmodError(f"report {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise KmodError(f"report {path}: {nearest} is not writable")


def write(outcomes: Sequence[Outcome], path: Path, job: str, check_mode: bool, matrix: Matrix | None = None) -> None:
    created = timestamp()
    if path.suffix.lower() == ".html":
        text = page(outcomes, job, check_mode, created, matrix)
    else:
        text = json.dumps(document(outcomes, job, check_mode, created, matrix), indent=2) + "\n"
    save(path, text)


def save(path: Path, text: str) -> None:
    check_path(path)
    try:
        _replace(Path(os.path.realpath(path)), text)
    except OSError as error:
        raise KmodError(f"report {path}: cannot be written: {error.strerror}") from None


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".report-{secrets.token_hex(6)}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

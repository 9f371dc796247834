"""Variables that look like ours and are not. Ansible passes them over, so their defaults would apply in silence."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_PREFIXES = ("kernel_modules", "kmod_images", "device_plugins", "accelerators")
_OURS = re.compile(r"(kernel_?module|kmod_?image|device_?plugin|accelerator)s?_(\w+)", re.IGNORECASE)
_WITHOUT_DEFAULT = {
    "kernel_modules": "accelerators hosts kernels preflight_push preflight_signed",
}
_RESULTS = {
    "kernel_modules": "bundle_result preflight result summary sync_result",
    "kmod_images": "result",
    "device_plugins": "result",
    "accelerators": "cleared prepared result surveyed",
}


def _read_names(prefix: str) -> list[str]:
    defaults = Path(__file__).resolve().parents[3] / "roles" / prefix / "defaults/main.yml"
    names = re.findall(rf"(?m)^{prefix}_(\w+):", defaults.read_text(encoding="utf-8"))
    return [*names, *_WITHOUT_DEFAULT.get(prefix, "").split()]


# Without their prefix, which would make any two look alike. Read as the plugin loads, so that workers inherit it.
_NAMES = {prefix: _read_names(prefix) for prefix in _PREFIXES}
_KNOWN = {f"{prefix}_{name}" for prefix in _PREFIXES for name in (*_NAMES[prefix], *_RESULTS[prefix].split())}


def misspellings(variables: Iterable[str]) -> Iterator[str]:
    for variable in variables:
        if variable not in _KNOWN and (found := _OURS.fullmatch(str(variable))):
            prefix = next(prefix for prefix in _PREFIXES if prefix[:2] == found[1][:2].lower())
            for name in difflib.get_close_matches(found[2].lower(), _NAMES[prefix], n=1, cutoff=0.75):
                yield f"{variable} is not a variable of baremetal.kmod; did you mean {prefix}_{name}?"

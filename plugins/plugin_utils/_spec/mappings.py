"""Kernel mappings: their patterns, and how each inherits from its driver."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from .model import Build, KernelMapping, Sign
from .names import printable
from .problems import Field, shown
from .shapes import Section, Text


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str) -> Any:
    try:
        import re2
    except ImportError:
        raise ValueError("needs the RE2 library on the controller: pip install google-re2") from None
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"is not a Go (RE2) regular expression: {shown(cause)}") from None


def _regexp(pattern: str) -> str:
    _compile(printable(pattern))
    return pattern


LITERAL = Text(r"\S+", "a kernel release").then(printable)
REGEXP = Text().then(_regexp)


def matches(mapping: KernelMapping, kernel: str) -> bool:
    release = kernel.removesuffix("+")
    if mapping.regexp is not None:
        return _compile(mapping.regexp).search(release) is not None
    return mapping.literal in (None, release)


def check_pattern(mapping: Section) -> None:
    if ("literal" in mapping) == ("regexp" in mapping):
        mapping.field.error("needs exactly one of literal and regexp")
    if mapping.get("literal", "").endswith("+"):
        mapping.field.child("literal").warn("a kernel's last '+' is dropped before matching, so leave it out here")


def check_files_to_sign(sign: Sign | None, dir_name: str, field: Field) -> None:
    prefix = dir_name.rstrip("/") + "/"
    for file in sign.files if sign else ():
        if not file.startswith(prefix):
            field.error(f"'{shown(file)}' is not below {prefix}, where the modules are")


def inherit(own: KernelMapping, shared: KernelMapping) -> KernelMapping:
    source = own if own.image or own.path else shared
    return replace(
        own,
        image=source.image,
        path=source.path,
        tls=own.tls or shared.tls,
        replaces=shared.replaces if own.replaces is None else own.replaces,
        build=_merge_builds(own.build, shared.build) if own.build and shared.build else own.build or shared.build,
        sign=_merge_signs(own.sign, shared.sign) if own.sign and shared.sign else own.sign or shared.sign,
    )


def _merge_builds(own: Build, shared: Build) -> Build:
    return replace(
        shared,
        dockerfile_config_map=own.dockerfile_config_map or shared.dockerfile_config_map,
        args=shared.args | dict(sorted(own.args.items())),
        secrets=shared.secrets + own.secrets,
        base_image_registry_tls=own.base_image_registry_tls or shared.base_image_registry_tls,
    )


def _merge_signs(own: Sign, shared: Sign) -> Sign:
    return Sign(
        key_secret=own.key_secret or shared.key_secret,
        cert_secret=own.cert_secret or shared.cert_secret,
        files=shared.files + own.files,
        unsigned_image=own.unsigned_image or shared.unsigned_image,
        unsigned_image_registry_tls=own.unsigned_image_registry_tls or shared.unsigned_image_registry_tls,
    )

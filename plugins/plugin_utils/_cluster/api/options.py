"""Whether a cluster was asked for, and with which settings, from a task's options and its environment."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ....module_utils._errors import KmodError

DEFAULT_API_TIMEOUT = 30

CLUSTER_OPTIONS: dict[str, dict[str, Any]] = {
    "cluster": {"type": "bool"},
    "api_timeout": {"type": "float", "default": DEFAULT_API_TIMEOUT},
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}

_OWN = ("cluster", "api_timeout")
_CREDENTIALS = ("api_key", "username", "password", "client_cert", "client_key")
_TRUE, _FALSE = ("1", "true", "yes", "on", "y", "t"), ("0", "false", "no", "off", "n", "f")


@dataclass(frozen=True, repr=False)
class ClusterSettings:
    """It has no repr, since it holds secrets."""

    api_timeout: float = DEFAULT_API_TIMEOUT
    kubeconfig: str | dict[str, Any] | None = None
    context: str = ""
    host: str = ""
    api_key: str = ""
    username: str = ""
    password: str = ""
    validate_certs: bool | None = None
    ca_cert: str = ""
    client_cert: str = ""
    client_key: str = ""
    proxy: str = ""
    no_proxy: str = ""
    proxy_headers: dict[str, Any] = field(default_factory=dict)
    persist_config: bool = False
    impersonate_user: str = ""
    impersonate_groups: tuple[str, ...] = ()

    @property
    def has_credential(self) -> bool:
        return any(getattr(self, name) for name in _CREDENTIALS)


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value in ({}, [])


def settings_from(options: Mapping[str, Any], environ: Mapping[str, str]) -> ClusterSettings | None:
    """None when no cluster was asked for."""
    given, inherited = _from_options(options), _from_environment(environ)
    asked = "kubeconfig" in given or "host" in given
    # A lone K8S_AUTH_VERIFY_SSL in a shell's profile names no cluster, and must not lead to ~/.kube/config.
    asked = asked or any(name in inherited for name in ("kubeconfig", "context", "host", *_CREDENTIALS))
    if not _convert("cluster", given.pop("cluster", asked)):
        return None
    merged = {**_still_relevant(inherited, given), **given}
    return ClusterSettings(**{name: _convert(name, value) for name, value in merged.items()})


def _spellings(name: str) -> list[str]:
    return [name, *CLUSTER_OPTIONS[name].get("aliases", ())]


def _from_options(options: Mapping[str, Any]) -> dict[str, Any]:
    found = {
        name: options[spelling]
        for name in CLUSTER_OPTIONS
        for spelling in reversed(_spellings(name))
        if not is_blank(options.get(spelling))
    }
    if isinstance(found.get("proxy_headers"), Mapping):
        found["proxy_headers"] = {key: value for key, value in found["proxy_headers"].items() if not is_blank(value)}
    return found


def _from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {
        spelling: environ.get(f"K8S_AUTH_{spelling.upper()}")
        for name in CLUSTER_OPTIONS
        for spelling in _spellings(name)
        if name not in _OWN
    }
    headers = CLUSTER_OPTIONS["proxy_headers"]["options"]
    values["proxy_headers"] = {key: environ.get(f"K8S_AUTH_PROXY_HEADERS_{key.upper()}") for key in headers}
    return _from_options(values)


def _still_relevant(inherited: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The environment, less whatever would redirect the options or lend them another identity."""
    dropped: set[str] = set()
    if "kubeconfig" in given and "host" in inherited:
        dropped.update(("host", "ca_cert", "validate_certs", *_CREDENTIALS))
    if "api_key" in given:
        dropped.update(("username", "password", "client_cert", "client_key"))
    if "username" in given or "client_cert" in given:
        dropped.add("api_key")
    known = {*inherited, *given}
    if "kubeconfig" not in given and "host" in known and known.intersection(_CREDENTIALS):
        dropped.update(("kubeconfig", "context"))
    return {name: value for name, value in inherited.items() if name not in dropped}


def _convert(name: str, value: Any) -> Any:
    kind = CLUSTER_OPTIONS[name]["type"]
    if kind == "bool":
        word = str(value).strip().lower()
        if word not in _TRUE + _FALSE:
            raise KmodError(f"{name}: {value!r} is neither true nor false")
        return word in _TRUE
    if kind == "float":
        return _seconds(name, value)
    if kind == "list":
        return tuple(word.strip() for word in (value.split(",") if isinstance(value, str) else value) if word.strip())
    if kind in ("raw", "dict") and isinstance(value, Mapping):
        return dict(value)
    if kind == "dict" or isinstance(value, (Mapping, list)):
        raise KmodError(f"{name}: a {type(value).__name__} makes no sense here")
    return str(value) if name == "password" else str(value).strip()


def _seconds(name: str, value: Any) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise KmodError(f"{name}: {value!r} is not a positive number of seconds")
    return seconds

"""Registry credentials kept in the cluster."""

from __future__ import annotations

import base64

from ...module_utils._errors import KmodError
from .client import Client, NotFoundError, Ref
from .names import is_subdomain


def pull_secret(client: Client, namespace: str, name: str) -> bytes | None:
    """The Secret as a Docker config.json, or None if there is no such Secret."""
    if not (is_subdomain(namespace) and is_subdomain(name)):
        return None
    try:
        data = client.get(Ref("secrets", name, namespace)).get("data") or {}
    except NotFoundError:
        return None
    if ".dockerconfigjson" in data:
        return base64.b64decode(data[".dockerconfigjson"])
    if ".dockercfg" in data:
        return b'{"auths":' + base64.b64decode(data[".dockercfg"]) + b"}"
    raise KmodError(
        f"Secret {namespace}/{name} has no .dockerconfigjson key; make it with `kubectl create secret docker-registry`"
    )

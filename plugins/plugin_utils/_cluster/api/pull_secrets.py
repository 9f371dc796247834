"""Registry credentials kept in the cluster."""

from __future__ import annotations

from ....module_utils._runtimes.logins import config_in_secret
from .client import Client
from .data_objects import read_data


def pull_secret(client: Client, namespace: str, name: str) -> bytes | None:
    """The Secret as a Docker config.json, or None if there is no such Secret."""
    data = read_data(client, "Secret", namespace, name)
    return None if data is None else config_in_secret(data, f"Secret {namespace}/{name}")

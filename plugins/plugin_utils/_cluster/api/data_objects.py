"""The content of ConfigMaps and Secrets in the cluster."""

import base64

from ....module_utils._runtimes.logins import config_in_secret
from .client import Client, Ref
from .names import is_subdomain


def read_data(client: Client, kind: str, namespace: str, name: str) -> dict[str, bytes] | None:
    """`kind` is ConfigMap or Secret. None if there is no such object."""
    if not (is_subdomain(namespace) and is_subdomain(name)):
        return None
    found = client.find(Ref(f"{kind.lower()}s", name, namespace))
    if found is None:
        return None
    encoded, text = (found.get("data"), None) if kind == "Secret" else (found.get("binaryData"), found.get("data"))
    content = {key: base64.b64decode(value) for key, value in (encoded or {}).items()}
    return content | {key: value.encode() for key, value in (text or {}).items()}


def pull_secret(client: Client, namespace: str, name: str) -> bytes | None:
    """The Secret as a Docker config.json, or None if there is no such Secret."""
    data = read_data(client, "Secret", namespace, name)
    return None if data is None else config_in_secret(data, f"Secret {namespace}/{name}")

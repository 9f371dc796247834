"""The optional `kubernetes` library.

It is imported as the plugin loads, so that Ansible's workers inherit it instead of each paying for the import.
"""

from __future__ import annotations

from ....module_utils._errors import KmodError

try:
    import urllib3
    from kubernetes.client import Configuration
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import ConfigException, incluster_config, kube_config
except ImportError as error:
    _MISSING = str(error)
else:
    _MISSING = ""

__all__ = [
    "ConfigException",
    "Configuration",
    "RESTClientObject",
    "incluster_config",
    "kube_config",
    "require",
    "urllib3",
]


def require() -> None:
    if _MISSING:
        raise KmodError(f"Using a cluster needs a library on the controller: pip install kubernetes ({_MISSING})")

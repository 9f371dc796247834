"""Registry credentials in the Secrets among the manifests. No message quotes a Secret's content."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._errors import KmodError
from ....module_utils._runtimes.logins import SECRET_KEYS, config_in_secret
from ..schema.problems import Field, SpecError
from .data_objects import named, read_data


def docker_config(secrets: Sequence[Field], namespace: str, name: str) -> bytes | None:
    """None if there is no such Secret, or if it is unusable, which goes to its findings."""
    found = named(secrets, namespace, name)
    try:
        entries = read_data(found, "Secret", namespace, name, only=SECRET_KEYS)
        return None if entries is None else config_in_secret(entries, f"the pull Secret {namespace}/{name}")
    except SpecError as error:
        found[0].findings.errors.extend(error.problems)
    except KmodError as error:
        found[0].error(str(error))
    return None

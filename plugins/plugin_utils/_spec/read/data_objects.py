"""The ConfigMaps and Secrets among the manifests, read when they are needed. No message quotes their content."""

import base64
from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._errors import KmodError
from ....module_utils._runtimes.logins import SECRET_KEYS, config_in_secret
from ..schema.problems import Field, Findings, SpecError

# Each part, and whether it is base64. A later one wins, as in the API server.
_PARTS = {"ConfigMap": (("binaryData", True), ("data", False)), "Secret": (("data", True), ("stringData", False))}


def named(objects: Sequence[Field], namespace: str, name: str) -> list[Field]:
    """Like `kubectl apply -n`, an object that names no namespace serves the one it is wanted in."""
    found = [(each.child("metadata").child("namespace").value, each) for each in objects if _name(each) == name]
    return [each for own, each in found if own == namespace] or [each for own, each in found if not own]


def read_data(
    objects: Sequence[Field], kind: str, namespace: str, name: str, only: Sequence[str] = ()
) -> dict[str, bytes] | None:
    """`objects` are all of `kind`. None if there is no such object; raises SpecError if it is unusable."""
    findings = Findings()
    found = [replace(each, findings=findings) for each in named(objects, namespace, name)]
    contents = [_content(each, kind, only) for each in found]
    if any(content != contents[0] for content in contents):
        found[-1].error(f"the {kind} {namespace}/{name} is also given, with other content, at {found[0].place()}")
    findings.raise_errors()
    return contents[0] if contents else None


def docker_config(secrets: Sequence[Field], namespace: str, name: str) -> bytes | None:
    """A pull Secret's credentials. None if there is none, or if it is unusable, which goes to its findings."""
    found = named(secrets, namespace, name)
    try:
        entries = read_data(found, "Secret", namespace, name, only=SECRET_KEYS)
        return None if entries is None else config_in_secret(entries, f"the pull Secret {namespace}/{name}")
    except SpecError as error:
        found[0].findings.errors.extend(error.problems)
    except KmodError as error:
        found[0].error(str(error))
    return None


def _name(found: Field) -> object:
    return found.child("metadata").child("name").value


def _content(found: Field, kind: str, only: Sequence[str]) -> dict[str, bytes]:
    content = {}
    for name, encoded in _PARTS[kind]:
        part = found.child(name)
        if not isinstance(part.value, dict):
            if part.value is not None:
                part.error("must be a mapping of names to text")
            continue
        for key, value in part.value.items():
            if only and key not in only:
                continue
            if not isinstance(value, str):
                part.child(key).error("must be text; put it in quotes")
                continue
            try:
                content[str(key)] = (
                    base64.b64decode("".join(value.split()), validate=True) if encoded else value.encode()
                )
            except ValueError:
                advice = f"is not base64; plain text goes under {_PARTS[kind][1][0]}"
                part.child(key).error(advice if encoded else "is not valid text")
    return content

"""Keeping the content of Secrets and the values of environment variables out of what is shown."""

import base64
import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from .client import Object

HIDDEN = "********"
_SECRET_PARTS = ("data", "stringData")
_SHORTEST_SECRET = 4  # hiding every "1" or "on" would leave no message readable


def masked(body: Object) -> Object:
    shown: Object = _without_env_values(body)
    for part in _SECRET_PARTS if body.get("kind") == "Secret" else ():
        if isinstance(shown.get(part), dict):
            shown[part] = dict.fromkeys(shown[part], HIDDEN)
    return shown


def redacted(text: str, bodies: Iterable[Object]) -> str:
    """`text`, which came from the cluster, without the hidden values of `bodies` in any form that it may quote."""
    forms = set()
    for value in (value for body in bodies for value in _hidden_values(body)):
        forms |= {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
        forms |= {base64.b64encode(value.encode(errors="replace")).decode(), *map(str.strip, value.splitlines())}
    for form in sorted(forms, key=len, reverse=True):
        if len(form.rstrip("=")) >= _SHORTEST_SECRET:
            text = text.replace(form, HIDDEN)
    return text


def _without_env_values(value: Any, in_env: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_env_values(item, in_env) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: HIDDEN if in_env and key == "value" else _without_env_values(item, key == "env")
        for key, item in value.items()
    }


def _hidden_values(body: Object) -> Iterator[str]:
    yield from _env_values(body)
    for part in _SECRET_PARTS if body.get("kind") == "Secret" else ():
        for value in _leaves(body.get(part)):
            yield value
            if part == "data":
                with contextlib.suppress(ValueError):
                    yield base64.b64decode(value).decode()


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def _env_values(value: Any, in_env: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _env_values(item, in_env)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item) if in_env and key == "value" else _env_values(item, key == "env")

"""The variables that a kernel release gives, and their expansion in image names and paths."""

import re
from collections.abc import Mapping

from ....module_utils._errors import KmodError
from ..schema.problems import shown, suggestion

_WORD = r"[A-Za-z0-9_]+"
_REFERENCE = re.compile(
    rf"\$(?:(?P<dollar>\$)|(?P<bare>{_WORD})"
    rf"|\{{(?P<name>{_WORD})(?:(?P<colon>:?)(?P<operator>[-=+])(?P<word>(?:\$\{{{_WORD}\}}|[^{{}}])*))?\}}"
    r"|(?P<broken>\{))"
)


def kernel_release(value: object) -> str:
    """The value without the space around it. Raises KmodError unless it is one word of three fields or more."""
    release = value.strip() if isinstance(value, str) else ""
    if not re.fullmatch(r"[!-~]+", release) or len(re.findall("[.-]", release)) < 2:
        raise KmodError(f"'{shown(value)}' is not a kernel release; give what `uname -r` prints, like 6.1.0-13-amd64")
    return release


def kernel_variables(kernel: str) -> dict[str, str]:
    full = re.sub(r"[^A-Za-z0-9._-]", "_", kernel_release(kernel).removesuffix("+"))
    fields = re.split(r"[.-]", full)[:3]
    return {
        "KERNEL_FULL_VERSION": full,
        "KERNEL_VERSION": full,
        "KERNEL_XYZ": ".".join(fields),
        **dict(zip(("KERNEL_X", "KERNEL_Y", "KERNEL_Z"), fields, strict=True)),
    }


def driver_variables(kernel: str, name: str, namespace: str) -> dict[str, str]:
    return kernel_variables(kernel) | {"MOD_NAME": name, "MOD_NAMESPACE": namespace}


def expand(template: str, variables: Mapping[str, str]) -> str:
    """Raises ValueError for broken syntax, and for an unknown variable that has no default."""

    def replace(match: re.Match[str]) -> str:
        if match["dollar"]:
            return "$"
        if match["broken"]:
            raise ValueError(
                f"cannot read '{shown(template[match.start() :])}'; write ${{NAME}}, ${{NAME:-default}} or "
                "${NAME:+text}, with the closing brace"
            )
        name = match["bare"] or match["name"]
        is_set = bool(variables.get(name)) if match["colon"] else name in variables
        if match["operator"] == "+":
            return expand(match["word"], variables) if is_set else ""
        if match["operator"] and not is_set:
            return expand(match["word"], variables)
        if name not in variables:
            raise ValueError(f"unknown variable {shown(name)}{_hint(name, variables)}")
        return variables[name]

    return _REFERENCE.sub(replace, template)


def sample(template: str) -> str:
    """The template expanded for a typical kernel, so that it can be checked with no node at hand."""
    return expand(template, _SAMPLE)


def _hint(name: str, variables: Mapping[str, str]) -> str:
    if starts := [known for known in variables if name.startswith(known + "_")]:
        return f"; did you mean ${{{starts[0]}}}{shown(name.removeprefix(starts[0]))}?"
    return suggestion(name, variables) or f"; known: {', '.join(variables)}"


_SAMPLE = driver_variables("6.1.0-1", "name", "namespace")

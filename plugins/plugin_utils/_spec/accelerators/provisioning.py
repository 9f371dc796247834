"""Provisioning ConfigMaps: a file for the family, and one for each node that is to differ."""

from collections.abc import Mapping, Sequence

from ....module_utils._devices import templates
from ....module_utils._devices.families import QAT_SERVICES
from ....module_utils._errors import KmodError
from ..._models.text import decoded
from ..read.data_objects import read_data
from ..schema.problems import Field, SpecError, shown, suggestion
from .model import Accelerator

_QAT_SETTINGS = {"ServicesEnabled": QAT_SERVICES, "AutoresetEnabled": ("on", "off")}


def check_provisioning(entry: Accelerator, place: Field, others: Mapping[str, Sequence[Field]]) -> None:
    """As far as the input goes: a ConfigMap that is not among the manifests may be in the cluster."""
    name = entry.values.get("provisioning_config")
    try:
        if template := entry.values.get("template"):
            templates.parse(template, entry.family.name, "template")
        content = read_data(others.get("ConfigMap", ()), "ConfigMap", entry.namespace, name) if name else None
        if content is not None and entry.state == "present":
            read_provisioning(entry, content)
    except SpecError as error:
        place.findings.errors.extend(error.problems)
    except KmodError as error:
        place.error(str(error))


def read_provisioning(entry: Accelerator, content: Mapping[str, bytes]) -> dict[str, str]:
    """The family's files. All are checked, so that one node's mistake is named on the first. Raises KmodError."""
    family, config_map, files = entry.family.name, f"ConfigMap {entry.values['provisioning_config']}", {}
    for name, data in content.items():
        if name == f"{family}.conf" or (name.startswith(f"{family}-") and name.endswith(".conf")):
            source = f"{shown(name)} of {config_map}"
            try:
                files[name] = decoded(data)
                if entry.family.preparation == "qat":
                    qat_settings(files[name])
                else:
                    templates.parse(files[name], family, source)
            except ValueError as error:
                raise KmodError(f"{source}: {error}") from None
    if not files:
        raise KmodError(f"{config_map} has neither {family}.conf nor a {family}-NODE.conf")
    return files


def qat_settings(text: str) -> tuple[str, bool | None]:
    """The services, and whether to reset after an error. Raises ValueError."""
    found: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if written := line.partition("#")[0].strip():
            name, __, value = (part.strip() for part in written.partition("="))
            if name not in _QAT_SETTINGS:
                hint = suggestion(name, _QAT_SETTINGS) or f"; known: {', '.join(_QAT_SETTINGS)}"
                raise ValueError(f"line {number}: {shown(name)}: unknown setting{hint}")
            if value not in _QAT_SETTINGS[name]:
                raise ValueError(f"line {number}: {name}: '{shown(value)}' is none of {', '.join(_QAT_SETTINGS[name])}")
            if found.setdefault(name, value) != value:
                raise ValueError(f"line {number}: {name} is given twice")
    return found.get("ServicesEnabled", ""), {"on": True, "off": False}.get(found.get("AutoresetEnabled", ""))

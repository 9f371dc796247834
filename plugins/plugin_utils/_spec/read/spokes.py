"""A host's cluster as a hub sees it, and the ManagedClusterModules that select it."""

from dataclasses import replace

from ..._models.outcome import Spoke
from ..fields.names import LABEL_KEY, LABEL_TEXT, LABEL_VALUE
from ..resolve.selection import as_label, in_doubt, is_in_doubt
from ..schema.problems import Field, Findings, Problem, SpecError
from ..schema.types import FieldType, MapOf
from .loading import Spec, read_variable

NAME_VARIABLE, LABELS_VARIABLE = "kernel_modules_cluster_name", "kernel_modules_cluster_labels"


class _Label(FieldType):
    def _read(self, field: Field) -> object:
        # A fraction whose text is not known is left to be refused, as 1.10 would be 1.1.
        label = as_label(field.written) if field.spell or isinstance(field.value, int) else field.value
        return None if LABEL_VALUE.read(replace(field, value=label)) is None else label


_LABELS = MapOf(LABEL_KEY, _Label())


def for_cluster(spec: Spec, name: object, labels: object) -> Spec:
    """The input without the ManagedClusterModules that do not select this cluster. Raises SpecError."""
    managed = [driver for driver in spec.drivers if driver.cluster_selector is not None]
    if not managed:
        return spec
    cluster, own = _read(name, labels)
    for key, wanted in (pair for each in managed for pair in (each.cluster_selector or {}).items()):
        if is_in_doubt(own.get(key), wanted):
            raise SpecError([Problem(None, None, f"{LABELS_VARIABLE}.{key}", in_doubt(key, wanted))])
    selected = [each for each in managed if cluster and (each.cluster_selector or {}).items() <= own.items()]
    passed_over = tuple(driver.key for driver in managed if driver not in selected)
    stray = f"{', '.join(passed_over)}: a ManagedClusterModule selects clusters, and this host has no {NAME_VARIABLE}"
    return replace(
        spec,
        drivers=tuple(driver for driver in spec.drivers if driver.key not in passed_over),
        warnings=spec.warnings if cluster else (*spec.warnings, stray),
        spoke=Spoke(cluster, tuple(driver.key for driver in selected), passed_over),
    )


def _read(name: object, labels: object) -> tuple[str, dict[str, str]]:
    findings = Findings()
    named = Field(as_label(name) if isinstance(name, int) else name, findings, root=NAME_VARIABLE)
    cluster = "" if name is None else LABEL_TEXT.read(named)
    own = read_variable(Field(labels, findings, root=LABELS_VARIABLE), _LABELS, None) or {}
    if own and name is None:
        named.error(f"is required, since {LABELS_VARIABLE} is given")
    findings.raise_errors()
    return cluster, {"name": cluster, **own}

"""The input: KMM manifests and native entries, their validation, node selection and kernel mapping."""

from .fields.model import Driver, Loader
from .fields.recipe import Recipe
from .fields.sign import Sign
from .fields.variables import kernel_release, kernel_variables
from .read.loading import NO_DRIVER, Spec, load, load_driver
from .read.manifests import CLUSTER_SCHEME
from .resolve.kernel import NoMappingError, Resolved, resolve
from .resolve.selection import Selection, node_labels, select
from .schema.problems import Problem, SpecError

__all__ = [
    "CLUSTER_SCHEME",
    "NO_DRIVER",
    "Driver",
    "Loader",
    "NoMappingError",
    "Problem",
    "Recipe",
    "Resolved",
    "Selection",
    "Sign",
    "Spec",
    "SpecError",
    "kernel_release",
    "kernel_variables",
    "load",
    "load_driver",
    "node_labels",
    "resolve",
    "select",
]

"""Admission policies on the creation of Pods, from their expressions.

The expressions keep to the CEL that Kubernetes 1.34 accepts in a new policy, which cannot flatten a list.
"""

from collections.abc import Mapping, Sequence

from ...._cluster.api.client import Object
from ..plugins import named

GROUP = "admissionregistration.k8s.io"
POD_CREATION = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}


def mutating(api: str, name: str, condition: str, variables: Mapping[str, str], patches: Sequence[str]) -> list[Object]:
    """Each of `patches` gives a list of operations. They are joined, so that all see the Pod as it came."""
    mutation = {"patchType": "JSONPatch", "jsonPatch": {"expression": " + ".join(f"({_line(p)})" for p in patches)}}
    spec = {**_common(condition, variables), "reinvocationPolicy": "IfNeeded", "mutations": [mutation]}
    return [
        named(api, "MutatingAdmissionPolicy", name, spec=spec),
        named(api, "MutatingAdmissionPolicyBinding", name, spec={"policyName": name}),
    ]


def validating(name: str, condition: str, variables: Mapping[str, str], denials: Mapping[str, str]) -> list[Object]:
    """`denials` has, for each variable that must be an empty list, what to say after its first item."""
    validations = [
        {"expression": f"size(variables.{found}) == 0", "messageExpression": f"variables.{found}[0] + {words}"}
        for found, words in denials.items()
    ]
    spec = {**_common(condition, variables), "validations": validations}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        named(f"{GROUP}/v1", "ValidatingAdmissionPolicy", name, spec=spec),
        named(f"{GROUP}/v1", "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _common(condition: str, variables: Mapping[str, str]) -> Object:
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [POD_CREATION]},
        "matchConditions": [{"name": "asks-for-the-device", "expression": _line(condition)}],
        "variables": [{"name": name, "expression": _line(text)} for name, text in variables.items()],
    }


def _line(expression: str) -> str:
    return " ".join(expression.split())

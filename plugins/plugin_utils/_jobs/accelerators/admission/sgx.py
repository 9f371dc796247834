"""A container that asks for SGX's memory gets the devices, and the way to its quote provider, that go with it."""

from ...._cluster.api.client import Object
from .policies import mutating

_ASKS = "has(c.resources) && has(c.resources.limits) && 'sgx.intel.com/epc' in c.resources.limits"
_AT = "'/spec/containers/' + string(i)"
_BINARY = " : ".join(
    f"variables.total % {1024**power} == 0 ? string(variables.total / {1024**power}) + '{letter}i'"
    for power, letter in reversed(list(enumerate("KMGTPE", 1)))
)
_VARIABLES = {
    "all": "object.spec.containers",
    "users": f"variables.all.transformList(i, c, {_ASKS}, i)",
    "provider": "object.metadata.?annotations[?'sgx.intel.com/quote-provider'].orValue('')",
    "clients": "variables.users.filter(i, variables.provider == 'aesmd')",
    "total": "variables.users.map(i, quantity(string(variables.all[i].resources.limits['sgx.intel.com/epc'])))"
    ".map(amount, amount.isInteger() ? amount.asInteger() : 0).sum()",
    # As Kubernetes writes a quantity, which below 1Ki is in decimal units.
    "written": f"variables.total == 1000 ? '1k' : {_BINARY} : string(variables.total)",
    "sidecar": "size(variables.users) > 1 && variables.users.exists(i, variables.all[i].name == 'aesmd')",
}


def _grant(resource: str, side: str, condition: str) -> str:
    path = f"{_AT} + '/resources/{side}/sgx.intel.com~1{resource}'"
    return f"variables.users.map(i, {condition}, JSONPatch{{op: 'add', path: {path}, value: '1'}})"


def _append(over: str, parent: str, at: str, name: str, key: str, taken: str, item: str) -> str:
    """For each `i` of `over`, adds `item` to the list `name`, unless one there has `taken` as its `key`."""
    return f"""
        {over}.map(i, !{parent}.?{name}.orValue([]).exists(each, each.{key} == '{taken}'), has({parent}.{name})
            ? JSONPatch{{op: 'add', path: {at} + '/{name}/-', value: {item}}}
            : JSONPatch{{op: 'add', path: {at} + '/{name}', value: [{item}]}})
    """


_MOUNT = "{'name': 'aesmd-socket', 'mountPath': '/var/run/aesmd'}"
_VOLUME = """
    variables.sidecar
        ? {'name': dyn('aesmd-socket'), 'emptyDir': dyn({'medium': 'Memory'})}
        : {'name': dyn('aesmd-socket'), 'hostPath': dyn({'path': '/var/run/aesmd', 'type': 'DirectoryOrCreate'})}
"""
_ANNOTATE = """
    [0].map(i, variables.total != 0, has(object.metadata.annotations)
        ? JSONPatch{op: 'add', path: '/metadata/annotations/sgx.intel.com~1epc', value: variables.written}
        : JSONPatch{op: 'add', path: '/metadata/annotations', value: {'sgx.intel.com/epc': variables.written}})
"""
_ADDRESS = "{'name': 'SGX_AESM_ADDR', 'value': '1'}"
_PATCHES = (
    *(_grant("enclave", side, "true") for side in ("limits", "requests")),
    *(_grant("provision", side, "variables.all[i].name == variables.provider") for side in ("limits", "requests")),
    _append("variables.clients", "variables.all[i]", _AT, "volumeMounts", "mountPath", "/var/run/aesmd", _MOUNT),
    _append("variables.clients", "variables.all[i]", _AT, "env", "name", "SGX_AESM_ADDR", _ADDRESS),
    _append(
        "[0].filter(i, size(variables.clients) > 0)",
        "object.spec",
        "'/spec'",
        "volumes",
        "name",
        "aesmd-socket",
        _VOLUME,
    ),
    _ANNOTATE,
)


def policies(api: str) -> list[Object]:
    """None validates: the API server itself refuses a fraction, and a request that is not the limit."""
    return mutating(api, "baremetal-kmod-sgx", f"object.spec.containers.exists(c, {_ASKS})", _VARIABLES, _PATCHES)

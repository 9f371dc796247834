"""Small valid inputs, to be varied by each test."""

import copy

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec import SpecError, load, load_driver

KERNEL = "6.1.0-13-amd64"
IMAGE = "example.com/nic:1"
MANIFEST = """\
apiVersion: kmm.sigs.x-k8s.io/v1beta1
kind: Module
metadata:
  name: nic
spec:
  selector: {}
  moduleLoader:
    container:
      modprobe:
        moduleName: nic
      kernelMappings:
        - regexp: '.*'
          containerImage: example.com/nic:1
"""


def module(modprobe=None, mapping=None, container=None, spec=None, metadata=None):
    inner = {
        "modprobe": {"moduleName": "nic"} | (modprobe or {}),
        "kernelMappings": [{"regexp": ".*", "containerImage": IMAGE} | (mapping or {})],
    }
    return copy.deepcopy(
        {
            "apiVersion": "kmm.sigs.x-k8s.io/v1beta1",
            "kind": "Module",
            "metadata": {"name": "nic"} | (metadata or {}),
            "spec": {"selector": {}, "moduleLoader": {"container": inner | (container or {})}} | (spec or {}),
        }
    )


def kmm(**parts):
    return load_driver(module(**parts))


def native(**fields):
    return load(None, [{"name": "nic"} | fields], None, []).drivers[0]


def refusal(action, *arguments, **options):
    with pytest.raises(SpecError) as caught:
        action(*arguments, **options)
    return str(caught.value)

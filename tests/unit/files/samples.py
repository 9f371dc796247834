"""Valid input that uses most fields."""

import yaml

from tests.support.accelerators import config_map, mapping, resource, template
from tests.support.manifests import managed, validation
from tests.unit.plugin_utils.spec.inputs import IMAGE, KERNEL, module

ENTRY = yaml.safe_load("""
name: nic
version: v1
image: example.com/nic:${KERNEL_FULL_VERSION}
mappings: [{literal: 5.0.0, path: nic.tar}, {regexp: '^6', replaces: [old]}]
firmware: /fw
parameters: {debug: 1}
load_first: [uio]
args: {load: [-f]}
selector: {a: b}
tolerations: [{key: a, operator: Exists}]
hardware: "pci[?vendor=='8086']"
health_check: {command: test -e /dev/nic, timeout: 5}
pre_unload: [[sh, -c, "true"]]
pod_annotations: {a: b}
device_plugin:
  container: {image: "example.com/plugin:1", env: [{name: A, value: b}], resources: {limits: {cpu: "1"}}}
  volumes: [{name: dev, hostPath: {path: /dev}}]
resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}]
""")
OBJECTS = [
    module(
        modprobe={"parameters": ["debug=1"], "firmwarePath": "/fw", "modulesLoadingOrder": ["nic", "uio"]},
        mapping={
            "build": {"dockerfileConfigMap": {"name": "recipe"}, "buildArgs": [{"name": "A", "value": "b"}]},
            "sign": {"keySecret": {"name": "k"}, "certSecret": {"name": "c"}, "filesToSign": ["/opt/nic.ko"]},
        },
        spec={
            "imageRepoSecret": {"name": "pull"},
            "tolerations": ENTRY["tolerations"],
            "devicePlugin": ENTRY["device_plugin"],
        },
        metadata={"annotations": {"note": "café \U0001f680"}},
    ),
    config_map("recipe", {"dockerfile": f"FROM {IMAGE}\nRUN make\n"}),
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "data": {".dockerconfigjson": "e30="}},
    {"kind": "List", "items": [managed(module()["spec"], "far", tier="edge"), validation("next", KERNEL)]},
]
ACCELERATORS = [
    resource("gpu", sharedDevNum=2, denyIDs="0x56c0", nodeSelector={"a": "b"}, tolerations=ENTRY["tolerations"]),
    resource("dsa", provisioningConfig="queues"),
    resource("qat", provisioningConfig="queues", kernelVfDrivers=["4xxxvf"]),
    config_map("queues", {"dsa.conf": template("app"), "qat.conf": "ServicesEnabled=sym;dc\n"}),
    mapping("function", "af"),
]

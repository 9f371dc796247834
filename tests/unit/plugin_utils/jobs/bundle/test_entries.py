"""A driver comes out of a bundle as it went in, less all that is secret."""

import json
from dataclasses import fields, replace

import pytest
import yaml
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.read.bundled import Bundled, bundled_entry
from hypothesis import given, settings
from hypothesis import strategies as st

KERNELS = ("6.1.0-1-amd64", "6.12.1+deb12-amd64", "6.13.0-rc1+")
POD = {
    "container": {"image": "example.com/plugin:1", "args": ["-v", ""], "env": [{"name": "A", "value": "b"}]},
    "init_container": {"image": "example.com/init:1", "volume_mounts": [{"name": "dev", "mountPath": "/dev"}]},
    "volumes": [{"name": "dev", "hostPath": {"path": "/dev"}}],
    "automount_service_account_token": False,
}
WHOLE = {
    "name": "ice",
    "namespace": "net",
    "version": "1.14.9",
    "module": "ice-main",
    "load_first": ["libie", "gnss"],
    "parameters": {"debug": 1, "msg": "hi there", "quoted": "'a'"},
    "args": {"load": ["--force"], "unload": ["-r", "-f"]},
    "dir_name": "/usr",
    "firmware": "/firmware",
    "replaces": ["irdma", "ice"],
    "image": "registry.example.com/ice:${KERNEL_FULL_VERSION}",
    "mappings": [{"regexp": r"^6\.1\.", "replaces": []}, {"regexp": "."}],
    "pull_secret": "login",
    "selector": {"nic": "e810"},
    "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}, {"key": "a"}],
    "hardware": "pci[?vendor=='8086']",
    "activate": "detached",
    "paused": True,
    "health_check": {"command": ["test", "-e", "/a b"], "timeout": 5},
    "pre_unload": [["a"], ["b", "c"]],
    "post_load": "d e",
    "initramfs": True,
    "pod_annotations": {"a": ""},
    "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}],
    "device_plugin": POD,
}
ENTRIES = {
    "whole": WHOLE,
    "in-tree": {"name": "uio", "replaces": "other", "persistent": False, "tolerations": []},
    "firmware only": {"name": "i915", "image": "example.com/fw:1", "firmware": "/fw", "args": {"load": ["-d", "/"]}},
    "raw": {"name": "x", "image": "example.com/x:1", "raw_args": {"load": ["-d/tmp", "y", "a=1"], "unload": ["-r"]}},
    "no loader": {"name": "gpu", "module": False, "dra": {**POD, "driver_name": "gpu.example.com"}},
}


def through_a_bundle(driver):
    resolved = {kernel: _spec.resolve(driver, kernel) for kernel in KERNELS} if driver.loader else {}
    text = json.dumps(bundled_entry(driver, resolved))
    bundled = Bundled("bundle.tar", [json.loads(text)], {driver.key: driver.cluster_selector})
    return text, _spec.load(None, None, None, [], bundled=bundled).drivers[0]


def assert_same(driver):
    _, back = through_a_bundle(driver)
    assert replace(back, loader=None) == replace(driver, loader=None)
    for kernel in KERNELS if driver.loader else ():
        assert _spec.resolve(back, kernel) == _spec.resolve(driver, kernel)


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
def test_a_driver_means_the_same_for_every_kernel(entry):
    assert_same(_spec.load_driver(entry))


def test_the_whole_entry_above_leaves_no_field_of_a_driver_untried():
    driver, blank = _spec.load_driver(WHOLE), _spec.Driver("")
    untried = {field.name for field in fields(driver) if getattr(driver, field.name) == getattr(blank, field.name)}
    assert untried == {"state", "pull", "dra", "cluster_selector", "search"}, "does a bundle have to carry it?"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(" '=-$ab,à", max_size=6))
def test_a_parameter_keeps_its_value(value):
    assert_same(_spec.load_driver({"name": "a", "parameters": {"p": value}}))


def test_a_managed_module_keeps_its_clusters_and_loses_its_keys_and_build_arguments():
    container = {
        "modprobe": {"moduleName": "a"},
        "kernelMappings": [{"regexp": ".", "containerImage": "example.com/a:1"}],
        "build": {"dockerfileConfigMap": {"name": "private"}, "buildArgs": [{"name": "TOKEN", "value": "private"}]},
        "sign": {"keySecret": {"name": "private"}, "certSecret": {"name": "private"}, "filesToSign": ["/opt/a.ko"]},
    }
    module = {"selector": {}, "moduleLoader": {"container": container}}
    manifest = {
        "apiVersion": "hub.kmm.sigs.x-k8s.io/v1beta1",
        "kind": "ManagedClusterModule",
        "metadata": {"name": "a"},
        "spec": {"spokeNamespace": "b", "selector": {"site": "north"}, "moduleSpec": module},
    }
    text, back = through_a_bundle(_spec.load_driver(yaml.safe_dump(manifest)))
    assert "private" not in text and "regexp" not in text
    assert (back.key, back.cluster_selector, back.tolerations) == ("b/a", {"site": "north"}, ())


def test_secrets_among_the_resources_stay_behind():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "private"}}
    listed = {"apiVersion": "v1", "kind": "List", "metadata": {"name": "l"}, "items": [secret]}
    text, back = through_a_bundle(_spec.load_driver({**WHOLE, "resources": [secret, listed, *WHOLE["resources"]]}))
    assert "private" not in text and list(back.resources) == WHOLE["resources"]

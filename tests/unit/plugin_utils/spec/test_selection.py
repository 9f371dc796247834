import sys

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.cluster_node import Taint
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec import node_labels, select

from .inputs import kmm, native, refusal

FACTS = {
    "hostname": "Edge-1",
    "architecture": "aarch64",
    "pci": [{"class": "0200", "vendor": "8086", "device": "1593"}],
    "cpu": {"vendor": "GenuineIntel", "flags": ["avx2"]},
}
TAINT = Taint("team", "a", "NoSchedule")


@pytest.mark.parametrize(
    ("labels", "answer"), [({"a": "1", "b": "", "c": "3"}, "yes"), ({"a": "1"}, "no"), ({"a": "2", "b": ""}, "no")]
)
def test_every_label_of_the_selector_must_match(labels, answer):
    assert select(native(selector={"a": "1", "b": ""}), FACTS, labels, ()).answer == answer


@pytest.mark.parametrize(
    ("tolerations", "taint", "answer"),
    [
        ([], TAINT, "held"),
        ([], Taint("team", "", "PreferNoSchedule"), "yes"),
        ([], Taint("node.kubernetes.io/unschedulable", "", "NoSchedule"), "yes"),
        ([{"key": "team", "value": "a"}], TAINT, "yes"),
        ([{"key": "team"}], TAINT, "held"),
        ([{"key": "team", "operator": "Exists", "effect": "NoExecute"}], TAINT, "held"),
        ([{"operator": "Exists", "effect": "NoSchedule"}], TAINT, "yes"),
    ],
)
def test_an_untolerated_taint_holds_the_node(tolerations, taint, answer):
    assert select(kmm(spec={"tolerations": tolerations}), FACTS, {}, (taint,)).answer == answer


def test_an_entry_tolerates_all_until_it_lists_tolerations():
    assert select(native(), FACTS, {}, (TAINT,)).answer == "yes"
    assert select(native(tolerations=[]), FACTS, {}, (TAINT,)).reason.endswith("team=a:NoSchedule")


def test_an_unread_cluster_is_unknown_only_to_drivers_that_depend_on_it():
    drivers = [
        native(),
        native(tolerations=[{"operator": "Exists"}]),
        native(selector={"a": "1"}),
        kmm(),
        native(selector={"a": "1"}, hardware="usb"),
    ]
    assert [select(each, FACTS, None, None).answer for each in drivers] == ["yes", "yes", "unknown", "unknown", "no"]


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("pci[?vendor=='8086' && device=='1593']", "yes"),
        ("pci[?vendor=='10de']", "no"),
        ("length(pci[?vendor=='10de'])", "no"),
        ("cpu.vendor=='GenuineIntel' && contains(cpu.flags, 'avx2')", "yes"),
    ],
)
def test_hardware_selects_by_facts(expression, answer):
    assert select(native(hardware=expression), FACTS, {}, ()).answer == answer


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("pci[?", "is not JMESPath"),
        ("pci[?vendr=='8086']", "did you mean vendor?"),
        ('pci[?vendor=="8086"]', "single quotes"),
        ("pci[?vendor=='10DE']", "lower-case hex"),
        ("pci[?vendor==`8086`]", "lower-case hex"),
        ("pci[?device=='0x1593']", "lower-case hex"),
        ("count(pci)", "Unknown function"),
    ],
)
def test_hardware_that_could_never_match_is_refused(expression, message):
    assert message in refusal(native, hardware=expression)


def test_a_missing_library_is_named_only_when_its_feature_is_used(monkeypatch):
    monkeypatch.setitem(sys.modules, "jmespath", None)
    monkeypatch.setitem(sys.modules, "re2", None)
    assert native(image="a:1", mappings=[{"literal": "6.1.0"}]).loader
    assert "pip install jmespath" in refusal(native, hardware="pci")
    assert "pip install google-re2" in refusal(native, image="a:1", mappings=[{"regexp": "not yet compiled"}])


def test_a_node_has_labels_without_a_cluster():
    assert node_labels(FACTS) == {
        "kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
        "kubernetes.io/hostname": "edge-1",
        **{f"feature.node.kubernetes.io/pci-{ids}.present": "true" for ids in ("0200_8086", "8086", "8086_1593")},
    }

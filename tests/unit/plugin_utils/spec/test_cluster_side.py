"""What the input says about the cluster: pausing, companions, annotations and Modules that live there."""

import datetime

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec import SpecError, load
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.plugin_utils.spec.inputs import kmm, module, native, refusal

PAUSED = "cluster.x-k8s.io/paused"
PLUGIN = {"devicePlugin": {"container": {"image": "example.com/plugin:1"}}}
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "plugin"}}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["v1", "Secret", "a", "..", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["apiVersion", "kind", "metadata", "name", "namespace"]), inner)
    ),
    max_leaves=8,
)


def from_cluster(addresses, *modules):
    def fetch(namespace, name):
        asked.append((namespace, name))
        return list(modules)

    asked = []
    return load(addresses, None, None, [], fetch=fetch), asked


@pytest.mark.parametrize("place", ["annotations", "labels"])
@pytest.mark.parametrize("value", ["", "true", "false", True, None])
def test_the_pause_mark_counts_whatever_its_value(place, value):
    assert kmm(metadata={place: {PAUSED: value}}, spec=PLUGIN).paused
    assert not kmm(metadata={place: {"other": "x"}}).paused


def test_pods_get_the_modules_annotations_but_not_those_of_tools():
    annotations = {"a": "b", PAUSED: "", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    assert kmm(metadata={"annotations": annotations}, spec=PLUGIN).pod_annotations == {"a": "b"}
    assert "put it in quotes" in refusal(kmm, metadata={"annotations": {"port": 80}}, spec=PLUGIN)


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ([{**ACCOUNT, "kind": None}], "resources[0].kind: is required"),
        ([{**ACCOUNT, "metadata": {"name": "../nodes"}}], "is not an object's name"),
        ([{**ACCOUNT, "since": datetime.date(2024, 1, 1)}], "put it in quotes"),
        ([ACCOUNT, ACCOUNT], "lists the ServiceAccount plugin twice"),
        (["account.yaml"], "expected a Kubernetes object, found text"),
    ],
)
def test_a_bad_companion_is_named(resources, cause):
    assert cause in refusal(native, resources=resources)


@given(JSON)
def test_any_companion_is_either_kept_as_written_or_refused(value):
    try:
        driver = native(resources=[value])
    except SpecError as error:
        assert "resources[0]" in str(error)
    else:
        assert driver.resources == (value,)


def test_a_module_that_two_addresses_name_is_read_once():
    spec, asked = from_cluster(["cluster://", "cluster://a/", "cluster://a/nic"], module(metadata={"namespace": "a"}))
    assert asked == [("", ""), ("a", ""), ("a", "nic")]
    assert [(driver.key, driver.origin) for driver in spec.drivers] == [("a/nic", "cluster://a/nic")]


def test_trouble_with_a_clusters_modules_names_their_address():
    leaving = module(metadata={"namespace": "a", "deletionTimestamp": "2024-01-01T00:00:00Z"})
    assert "hold no KMM Module" in refusal(from_cluster, "cluster://", leaving)
    assert "must be cluster://" in refusal(from_cluster, "cluster://a/b/c")
    misspelt = module(metadata={"namespace": "a"}, spec={"selektor": {}})
    assert refusal(from_cluster, "cluster://", misspelt).startswith("cluster://a/nic: spec.selektor: unknown field")


@pytest.mark.parametrize("part", ["data", "stringData"])
@pytest.mark.parametrize("content", [{"k": {"pw": "8675309"}}, {"k": ["8675309"]}, {"k": 8675309}, ["8675309"]])
def test_a_secret_that_holds_more_than_text_is_refused_without_being_quoted(part, content):
    message = refusal(native, resources=[{**ACCOUNT, "kind": "Secret", part: content}])
    assert f"resources[0].{part}" in message and "8675309" not in message

import contextlib
import re

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._codec import encode
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster import check_prefix, read_outcomes
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.node.labels import wanted_labels
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.outcome import BuildSummary, DriverOutcome, Outcome
from hypothesis import given
from hypothesis import strategies as st


def with_drivers(*drivers):
    return {"node_name": "n", "drivers": list(drivers)}


def test_a_whole_outcome_is_read_unchanged():
    driver = DriverOutcome(
        "ice", "net", "loaded", True, BuildSummary("1"), BuildSummary("1", "img", "ab"), steps=("x",)
    )
    outcome = Outcome("h", "n", hostname="m", drivers=(driver,))
    assert read_outcomes([encode(outcome)]) == [outcome]


def test_a_minimal_outcome_gets_defaults():
    (outcome,) = read_outcomes(with_drivers({"name": "ice", "ready": True, "running": {"version": None}}))
    assert outcome == Outcome(
        "n", "n", drivers=(DriverOutcome("ice", "default", "loaded", True, None, BuildSummary()),)
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("n", "nodes: expected a list, not str"),
        ([None], "nodes[0]: expected a dict, not nothing"),
        ({"drivers": []}, "nodes[0].node_name: the Node's name is required"),
        ({"node_name": "n", "drivers": {"name": "a"}}, "nodes[0].drivers: expected a list"),
        (with_drivers({"ready": True}), "nodes[0].drivers[0].name"),
        (with_drivers({"name": "a", "redy": True}), "drivers[0].redy: unknown field; did you mean ready?"),
        (with_drivers({"name": "a", "ready": "no"}), "drivers[0].ready: unexpected str; give true, false or null"),
        (with_drivers({"name": "a", "running": {"version": 1.1}}), "version: unexpected float; put it in quotes"),
        (with_drivers({"name": "a"}, {"name": "a", "namespace": "default"}), "default/a is listed twice"),
    ],
)
def test_a_bad_outcome_names_its_field(nodes, message):
    with pytest.raises(KmodError, match=re.escape(message)):
        read_outcomes(nodes)


KEYS = st.sampled_from(["node_name", "host", "drivers", "name", "namespace", "ready", "running", "version", "reboot"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, max_size=1), st.dictionaries(KEYS, VALUES, max_size=1))
def test_any_input_is_refused_or_read_stably(node, driver):
    outcomes = []
    with contextlib.suppress(KmodError):
        outcomes = read_outcomes({**with_drivers({"name": "a", **driver}), **node})
    assert read_outcomes(encode(outcomes)) == outcomes


def test_a_prefix_must_be_a_dns_name():
    assert check_prefix("example.com/") == "example.com"
    with pytest.raises(KmodError, match="label_prefix"):
        check_prefix("Example_com")


def test_a_name_too_long_for_a_label_is_reported_and_spares_the_others():
    drivers = [DriverOutcome(name, "default", "loaded", True) for name in ("x" * 60, "ice")]
    wanted, problems = wanted_labels("p", drivers)
    assert [label for label, value in wanted.items() if value is not None] == ["p/default.ice.ready"]
    assert len(problems) == 1

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.node.lookup import NodeNames
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("nodes", "names", "found"),
    [
        ("a a.site1", "a a.site1", "a"),
        ("a.site1 b", "A", "a.site1"),
        ("a b", "A.Site1.", "a"),
        ("a.site1 a.site2", "a a.site2", "a.site2"),
        ("a.site1 a.site2", "10.0.0.1 a.site2", "a.site2"),
        ("a a.site2", "a.site1 a", "a"),
        ("a.prod", "a.mgmt a.prod", "a.prod"),
        ("10.0.0.1", "10.0.0.1", "10.0.0.1"),
        ("a.site1 localhost", "a localhost", "a.site1"),
    ],
)
def test_a_machine_finds_its_node(nodes, names, found):
    assert NodeNames(nodes.split()).match(names.split()) == found


@pytest.mark.parametrize(
    ("nodes", "names", "cause"),
    [
        ("a.site2", "a.site1", "no Node"),
        ("a.site2", "a.site1 a", "no Node"),
        ("a.site2", "a a.site1", "no Node"),
        ("10 10.0.0.2", "10.0.0.1", "no Node"),
        ("10.0.0.1", "10", "no Node"),
        ("localhost", "a localhost", "no Node"),
        ("localhost.localdomain", "a localhost.localdomain", "no Node"),
        ("localhost.localdomain", "localhost", "no Node"),
        ("a.site1 a.site2", "a a", "several Nodes: a.site1, a.site2"),
        ("a.site1 b", "a b", "several Nodes"),
    ],
)
def test_a_machine_is_never_given_anothers_node(nodes, names, cause):
    with pytest.raises(KmodError, match=f"{cause}.*kernel_modules_node_name"):
        NodeNames(nodes.split()).match(names.split())


NAMES = st.sampled_from([host + domain for host in "ab" for domain in ("", ".x", ".y", ".x.z")])


@given(st.sets(NAMES), NAMES)
def test_a_full_name_matches_only_itself_or_its_short_name(nodes, name):
    name += ".z"
    short = name.partition(".")[0]
    if nodes & {name, short}:
        assert NodeNames(nodes).match([name]) == (name if name in nodes else short)
    else:
        with pytest.raises(KmodError):
            NodeNames(nodes).match([name, short])

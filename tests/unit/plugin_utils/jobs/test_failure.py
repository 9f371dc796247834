"""The report and the role's last task agree on whether a host failed."""

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.registered import HostResults, concluded
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.outcome import Outcome

UNLABELLED = {"nodes": [{"node_name": "a", "error": "forbidden"}], "errors": ["a: forbidden"]}


@pytest.mark.parametrize(
    ("later", "failed"),
    [
        ({}, False),
        ({"node_sync": UNLABELLED}, True),
        ({"node_sync": {"nodes": [], "errors": ["refused"]}}, True),
        ({"device_plugin": {"hosts": {"a": {"errors": {"default/nic": "not ready"}}}}}, True),
        ({"device_plugin": {"hosts": {"a": {"warnings": ["slow"]}}}}, False),
        ({"device_plugin": {"hosts": {"b": {"errors": {"default/nic": "not ready"}}}}}, False),
    ],
)
def test_the_report_fails_exactly_the_hosts_that_the_role_fails(later, failed):
    results = {"kmod": {"error": "", "node": {"unreachable": False}}, **later}
    errors, _ = HostResults({"inventory_hostname": "a", **results}, {name: name for name in results}).failure("apply")
    assert any(errors) == concluded("a", Outcome("a", "a"), results).failed == failed

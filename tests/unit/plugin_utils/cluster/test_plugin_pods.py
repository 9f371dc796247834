"""Names, the order of versions, and what is said about a Pod."""

from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.api.names import dns_safe, is_subdomain
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.api.redaction import redacted
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.module import plugin_pods
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.module.status import version_order
from hypothesis import given
from hypothesis import strategies as st

NAMES = st.text("aB1._-", min_size=1, max_size=6)


class Kubelet:
    def list_objects(self, *_, **__):
        return [{"reason": "BackOff", "message": "restarting"}]

    def log(self, _pod, container, _lines):
        return f"{container}: no device\n"


def crashed(**spec):
    status = {"name": "init", "state": {"terminated": {"exitCode": 1, "reason": "Error"}}}
    waiting = {"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}}
    return {
        "metadata": {"name": "p", "namespace": "n", "uid": "1"},
        "spec": {"containers": [], **spec},
        "status": {"phase": "Pending", "initContainerStatuses": [status], "containerStatuses": [waiting]},
    }


@given(NAMES, NAMES)
def test_different_names_stay_different_and_fit_an_object(one, other):
    assert is_subdomain(dns_safe(one)) and (dns_safe(one) == dns_safe(other)) == (one == other)


def test_versions_are_ordered_as_people_mean_them():
    ordered = ["1.0-rc1", "1.0", "1.0-1", "v1.2", "1.9", "1.10", "2"]
    assert sorted(set(ordered), key=version_order) == ordered


def test_the_container_that_failed_is_the_one_whose_log_is_quoted():
    assert plugin_pods.explain(crashed()).endswith("not ready: container init exited with code 1 (Error)")
    evidence = list(plugin_pods.evidence(Kubelet(), crashed(), ()))
    assert evidence == ["last event: BackOff: restarting", "its log ends:\ninit: no device"]


def test_a_log_that_could_hold_an_unknown_secret_is_not_quoted():
    pod = crashed(volumes=[{"secret": {"secretName": "key"}}])
    assert list(plugin_pods.evidence(Kubelet(), pod, ()))[-1].endswith("kubectl logs -n n p -c init")
    assert "no device" in list(plugin_pods.evidence(Kubelet(), pod, ["key"]))[-1]


def test_a_secret_is_hidden_however_it_is_quoted():
    secret = {"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": 'say "hi"'}}
    assert redacted(r"hunter2 aHVudGVyMg== say \"hi\" ok", [secret]) == "******** ******** ******** ok"


def test_a_secrets_values_are_hidden_however_deep_they_lie():
    secret = {"kind": "Secret", "stringData": {"a": {"b": ["hunter2", 8675309]}}}
    assert redacted("map[b:[hunter2 8675309]]", [secret]) == "map[b:[******** ********]]"

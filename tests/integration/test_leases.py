"""Holding a Lease on a real API server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _cluster
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.coordination import leases
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models import waiting

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


@pytest.fixture
def client(kubeconfig, monkeypatch):
    monkeypatch.setattr(waiting, "PACE", 0.05)
    return _cluster.connect({"kubeconfig": str(kubeconfig)}, {}, [])


def test_only_one_holds_it_at_a_time_and_the_last_leaves_nothing(cluster, client):
    log = []

    def work(name):
        with leases.held(client, "default", "turns", patience=120):
            log.append(name)
            time.sleep(0.05)
            log.append(name)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(work, "abcde"))
    assert log[::2] == log[1::2] and sorted(log[::2]) == list("abcde")
    assert "turns" not in str(cluster.request("GET", LEASES))


def test_a_living_holder_keeps_it_beyond_its_duration(client):
    told = []
    with leases.held(client, "default", "kept", patience=0, duration=3, holder="first") as hold:
        rival = leases.held(client, "default", "kept", patience=4, waiting=told.append)
        with pytest.raises(leases.BusyError, match="held by first"), rival:
            pass
        assert hold.renew()
    assert told == ["first"]


@pytest.mark.parametrize("year", [1999, 2999])
def test_a_dead_holder_is_known_by_its_silence_whatever_its_clock_said(cluster, client, year):
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": f"{year}-01-01T00:00:00.000000Z"}
    cluster.request("POST", LEASES, {"metadata": {"name": "left"}, "spec": spec})
    with pytest.raises(leases.BusyError), leases.held(client, "default", "left", patience=0):
        pass
    with leases.held(client, "default", "left", patience=60) as hold:
        assert hold.taken_from == "dead"


def test_a_holder_notices_that_it_lost_the_lease_and_leaves_its_successor_alone(cluster, client):
    with leases.held(client, "default", "lost", patience=0, duration=2) as hold:
        cluster.request("PATCH", f"{LEASES}/lost", {"spec": {"holderIdentity": "next"}})
        assert not hold.renew()
    assert cluster.request("GET", f"{LEASES}/lost")["spec"]["holderIdentity"] == "next"

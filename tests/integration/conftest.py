import pytest

from tests.lab.cluster import Cluster
from tests.support.workloads import least_kubeconfig


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One for each file, since files reuse the names of Nodes and change CRDs and rights."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    return least_kubeconfig(cluster)

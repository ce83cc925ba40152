"""Every test here runs twice: against the local node agent, and against a real kubelet."""

from collections.abc import Iterator

import pytest

from tests.support.clusters import Api, Cluster, running_cluster
from tests.support.docker import archives
from tests.support.kubelet import needs
from tests.support.kubelet.cluster import running_real_cluster

_KUBELET = pytest.param("kubelet", marks=pytest.mark.kubelet)


@pytest.fixture(scope="package", params=["local-agent", _KUBELET])
def cluster(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Cluster]:
    home = tmp_path_factory.mktemp(request.param)
    if request.param == "local-agent":
        workdir = tmp_path_factory.mktemp("project")
        starting = running_cluster(home, services=[], workdir=workdir)
    elif reason := needs.obstacle() or archives.obstacle():
        pytest.skip(reason)
    else:
        starting = running_real_cluster(home, [archives.python().path])
    with starting as running:
        yield running


@pytest.fixture
def api(cluster: Cluster) -> Api:
    return cluster.api

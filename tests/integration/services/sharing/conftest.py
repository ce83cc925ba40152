"""One cluster for these files on sharing GPUs. Its nodes only pretend to run pods."""

import pytest

from tests.support.clusters import running_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with running_cluster(
        tmp_path_factory.mktemp("home"),
        nodes=["2x8:A100-80G", "1x4:H100"],
        pretend=True,
        env={"GRYVIA_UNSCHEDULABLE_SECONDS": "1"},
    ) as up:
        yield up

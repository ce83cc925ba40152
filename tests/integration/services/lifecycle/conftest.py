"""One cluster for these files on a job's life. Its pods are real processes."""

import pytest

from tests.support.clusters import running_cluster

START_FAILURE_SECONDS = 2


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    env = {"GRYVIA_START_FAILURE_SECONDS": str(START_FAILURE_SECONDS)}
    with running_cluster(tmp_path_factory.mktemp("home"), nodes=["3x8:A100-80G"], env=env) as up:
        yield up

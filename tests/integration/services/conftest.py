"""Each file's or folder's `cluster` fixture says what it needs. Each test gets a namespace."""

import pytest

from tests.support.spaces import fresh_space


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as space:
        yield space


@pytest.fixture
def other_space(cluster):
    with fresh_space(cluster) as space:
        yield space

"""The chart's switch for colonies."""

import pytest

from tests.deploy import rendered
from tests.support.helm import Release, of_kind

pytestmark = pytest.mark.slow


def secrets_of_the_operator(manifests):
    roles = [*of_kind(manifests, "Role"), *of_kind(manifests, "ClusterRole")]
    own = (role for role in roles if "ai-operator" in role["metadata"]["name"])
    return [rule for role in own for rule in role["rules"] if "secrets" in rule["resources"]]


def test_without_it_the_operator_may_read_no_secret():
    assert secrets_of_the_operator(Release().render()) == []


def test_with_it_the_operator_may_read_only_the_secrets_that_are_named():
    manifests = Release().render({"colonies": {"enabled": True, "secrets": ["east", "2024"]}})

    (rule,) = secrets_of_the_operator(manifests)
    assert (rule["resourceNames"], rule["verbs"]) == (["east", "2024"], ["get"])
    assert rendered.environment(manifests, "ai-operator")["GRYVIA_COLONIES"] == "true"

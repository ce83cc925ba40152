"""The chart's switch for the hand-over to Kueue."""

import pytest

from tests.deploy import rendered
from tests.support.helm import Release, named, of_kind

pytestmark = pytest.mark.slow


def with_rights_to_kueue(manifests):
    return {
        role["metadata"]["name"]
        for role in of_kind(manifests, "ClusterRole")
        if any("kueue.x-k8s.io" in rule["apiGroups"] for rule in role["rules"])
    }


def test_its_rights_and_its_setting_come_only_with_it():
    assert not with_rights_to_kueue(Release().render())

    manifests = Release().render({"namespaces": ["vision"], "kueue": {"enabled": True}})

    role = "gryvia-ai-operator-kueue"
    assert with_rights_to_kueue(manifests) == {role, f"{role}-jobs", "gryvia-user"}
    assert named(manifests, "RoleBinding", f"{role}-jobs")["metadata"]["namespace"] == "vision"
    for service in ("ai-operator", "priority-controller"):
        assert rendered.environment(manifests, service)["GRYVIA_KUEUE"] == "true"

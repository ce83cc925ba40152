"""The chart's switch for the console."""

import base64
import json

import pytest

from gryvia.console.settings import ConsoleSettings
from gryvia.runtime.settings import PREFIX
from gryvia.schema import kinds
from tests.deploy import rendered
from tests.support.helm import HelmError, Release, named, of_kind

pytestmark = pytest.mark.slow

INGRESS = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ingress"}}}]
PROXY = {"existingSecret": "proxy", "users": ["ada"], "groups": ["cn=vision team"]}


def render(values=None, **console):
    return Release().render((values or {}) | {"console": {"enabled": True} | console})


def test_without_it_nothing_names_it():
    assert "gryvia-console" not in json.dumps(Release().render())


def test_with_tokens_it_has_no_credential_no_right_and_no_caller():
    manifests = render({"networkPolicy": {"busFrom": INGRESS}})

    assert rendered.pod_spec(manifests, "console")["automountServiceAccountToken"] is False
    bindings = of_kind(manifests, "RoleBinding") + of_kind(manifests, "ClusterRoleBinding")
    assert "gryvia-console" not in json.dumps(bindings)
    given = ConsoleSettings.from_environment(rendered.environment(manifests, "console"))
    assert given == ConsoleSettings(http_address="*:8080")
    policy = named(manifests, "NetworkPolicy", "gryvia-console")["spec"]
    assert ("Ingress" in policy["policyTypes"], "ingress" in policy) == (True, False)
    bus_callers = named(manifests, "NetworkPolicy", "gryvia-nats")["spec"]["ingress"][0]["from"]
    assert {"podSelector": policy["podSelector"]} in bus_callers


def test_behind_a_proxy_it_may_impersonate_those_listed_and_do_nothing_else():
    url = "https://gryvia.example.com"
    manifests = render(url=url, proxy=PROXY | {"userHeader": "X-Email"}, **{"from": INGRESS})
    secret = {"secret": base64.b64encode(b"s" * 32 + b"\n").decode()}
    manifests.append(kinds.SECRET.manifest({"name": "proxy"}, data=secret))

    variables = rendered.environment(manifests, "console")
    assert set(variables) == {PREFIX + name.upper() for name in ConsoleSettings.model_fields}
    given = ConsoleSettings.from_environment(variables)
    assert (given.console_url, given.console_user_header) == (url, "X-Email")
    assert given.console_groups == ("cn=vision team",)
    rules = named(manifests, "ClusterRole", "gryvia-console")["rules"]
    assert [(rule["verbs"], rule["resources"], rule["resourceNames"]) for rule in rules] == [
        (["impersonate"], ["users"], ["ada"]),
        (["impersonate"], ["groups"], ["cn=vision team"]),
    ]
    assert (
        named(manifests, "NetworkPolicy", "gryvia-console")["spec"]["ingress"][0]["from"] == INGRESS
    )


@pytest.mark.parametrize(
    ("console", "complaint"),
    [
        ({"enabled": False, "proxy": PROXY}, "console.enabled is false"),
        ({"url": "http://gryvia.example.com"}, "/console/url"),
        ({"url": "https://gryvia.example.com"}, "in console.from"),
        ({"proxy": {"groups": ["vision"]}}, "without console.proxy.existingSecret"),
        ({"proxy": {"existingSecret": "proxy"}}, "whom the console may impersonate"),
        ({"proxy": PROXY | {"groups": ["system:masters"]}}, "/console/proxy/groups/0"),
    ],
)
def test_refused(console, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(**console)

"""What the chart makes of its values."""

import json
import re
from importlib.metadata import version

import pytest
import yaml
from cryptography import x509

from gryvia.access.credentials import SECRET_TYPE, Credential
from gryvia.access.installation import Installation
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.bus_keeper.keeper import KeeperSettings
from gryvia.checkpoint_guard.settings import GuardSettings
from gryvia.cost_meter.settings import MeterSettings
from gryvia.runtime.settings import PREFIX, Settings
from gryvia.schema.names import Service
from tests.deploy import rendered
from tests.support.helm import CHART, Release, named, of_kind

pytestmark = pytest.mark.slow

CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
MODELS = dict.fromkeys(Service, Settings) | {
    Service.AI_OPERATOR: OperatorSettings,
    Service.QUOTA_OPERATOR: Settings,
    Service.CHECKPOINT_GUARD: GuardSettings,
    Service.COST_METER: MeterSettings,
}
MONITORING = {
    name: {"enabled": True, "labels": {"release": "1"}}
    for name in ("podMonitor", "prometheusRule", "dashboard")
}
EVERYTHING = {
    "image": {"repository": "registry.example.com/gryvia", "tag": "2", "pullPolicy": "Always"},
    "imagePullSecrets": [{"name": "login"}],
    "namespaces": ["vision", "2024"],
    "clusterDomain": "example.internal",
    "events": {"retentionHours": 0.5, "retentionSize": "3Gi"},
    "rdma": {"resource": "rdma/hca", "capability": ""},
    "services": {"replicas": 2, "logLevel": "DEBUG", "leaseSeconds": 30, "rebuildSeconds": 1e7},
    "aiOperator": {
        "admissionGate": True,
        "unschedulableSeconds": 1,
        "startFailureSeconds": 2,
        "startTimeoutSeconds": 3,
        "imagePullSeconds": 4,
        "subscriptionAckSeconds": 5,
        "subscriptionExpiryHours": 6,
        "logLevel": "ERROR",
    },
    "costMeter": {
        "replicas": 0,
        "resources": {"limits": {"memory": "1Gi"}},
        "extraEnv": [{"name": "NO_PROXY", "value": "a: {{ b }}"}],
    },
    "nats": {
        "replicas": 3,
        "busUrl": "tls://[2001:db8::1]:30422",
        "tls": {"extraNames": ["bus.example.com", "192.0.2.1"]},
        "service": {"type": "NodePort", "nodePort": 30422, "annotations": {"a": "b"}},
        "persistence": {"size": "6Gi", "storageClass": "fast"},
        "nodeSelector": {"disk": "ssd"},
    },
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "priorityClassName": "platform",
    "podLabels": {"team": "platform"},
    "podAnnotations": {"note": "yes"},
    "podSecurityContext": {"runAsUser": 1000700000, "runAsGroup": None, "fsGroup": None},
    "networkPolicy": {"busFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    "monitoring": MONITORING,
}


@pytest.fixture(scope="module")
def default():
    return Release().render()


@pytest.fixture(scope="module")
def everything():
    return Release(namespace="platform").render(EVERYTHING)


def settings(manifests, service, tmp_path):
    """As the service reads them in its pod."""
    variables = rendered.environment(manifests, service)
    if path := variables.get("GRYVIA_NATS_CA_FILE"):
        rendered.mount(manifests, service, tmp_path / service)
        variables["GRYVIA_NATS_CA_FILE"] = f"{tmp_path / service}{path}"
    return MODELS[service].from_environment(variables)


def installation(manifests):
    return Installation.from_config_map(named(manifests, "ConfigMap", "gryvia-installation"))


@pytest.mark.parametrize("major", [3, 4], ids="helm{}".format)
@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_lint(major, values):
    args = ("lint", str(CHART), "--strict", "--values=-")
    assert "0 chart(s) failed" in Release(major=major).helm(*args, stdin=json.dumps(values))


@pytest.mark.parametrize("service", Service)
def test_the_defaults_are_those_of_the_service(default, tmp_path, service):
    given = settings(default, service, tmp_path)
    own = MODELS[service](nats_url=given.nats_url)

    differing = {name for name, value in given if getattr(own, name) != value}
    assert differing - {"trainer_address"} == {"identity", "http_address", "nats_ca_file"}
    assert given.nats_ca_file.read_text() == installation(default).bus_ca


@pytest.mark.parametrize("program", [*Service, "bus-keeper"])
def test_every_setting_has_a_value_and_every_variable_is_a_setting(everything, program):
    component, model = (program, MODELS[program]) if program in MODELS else ("nats", KeeperSettings)
    given = {v for v in rendered.environment(everything, component, program) if PREFIX in v}

    only_local = {"nats_check_url"}  # the local cluster's NATS is 2.9
    assert given == {PREFIX + name.upper() for name in model.model_fields.keys() - only_local}


def test_values_reach_the_settings(everything, tmp_path):
    expected = {
        "system_namespace": "platform",
        "namespaces": ("vision", "2024"),
        "cluster_domain": "example.internal",
        "event_retention_hours": 0.5,
        "event_retention_bytes": 3 * 2**30,
        "event_replicas": 3,
        "rdma_resource": "rdma/hca",
        "rdma_capability": "",
        "log_level": "ERROR",
        "lease_seconds": 30,
        "rebuild_seconds": 1e7,
        "unschedulable_seconds": 1,
        "start_failure_seconds": 2,
        "start_timeout_seconds": 3,
        "image_pull_seconds": 4,
        "subscription_ack_seconds": 5,
        "subscription_expiry_hours": 6,
    }
    assert (
        settings(everything, "ai-operator", tmp_path).model_dump(include=set(expected)) == expected
    )
    quota = settings(everything, "quota-operator", tmp_path)
    assert (quota.log_level, quota.admission_gate) == ("DEBUG", True)


def test_each_service_signs_in_as_itself(default):
    stored = [s for s in of_kind(default, "Secret") if s["type"] == SECRET_TYPE]
    credentials = {each.name: each for each in map(Credential.from_secret, stored)}

    assert len({each.password for each in credentials.values()}) == len(Service)
    for service in Service:
        url = credentials[service].sign_in(installation(default).cluster_bus_url)
        assert rendered.environment(default, service)["GRYVIA_NATS_URL"] == url
        assert rendered.pod_spec(default, service)["serviceAccountName"] == f"gryvia-{service}"


def test_no_password_or_key_is_outside_a_secret(everything):
    stored = [s["metadata"]["name"] for s in of_kind(everything, "Secret")]
    passwords = {rendered.secret(everything, name).get("password") for name in stored} - {None}
    rest = json.dumps([each for each in everything if each["kind"] != "Secret"])

    assert len(passwords) == len(Service) + 1
    assert not [text for text in [*passwords, "PRIVATE KEY"] if text in rest]


def test_every_container_is_bounded_read_only_and_probed(default):
    for component in [*Service, "nats"]:
        spec = rendered.pod_spec(default, component)
        for container in rendered.containers(spec).values():
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert {"cpu", "memory"} <= set(container["resources"]["requests"])
            assert {"cpu", "memory"} <= set(container["resources"]["limits"])
        assert all({"livenessProbe", "readinessProbe"} <= set(c) for c in spec["containers"])


def test_the_chart_is_of_this_version(default):
    assert installation(default).version == version("gryvia")
    image = rendered.pod_spec(default, "ai-operator")["containers"][0]["image"]
    assert image == f"gryvia:{version('gryvia')}"


def test_common_values_reach_every_pod(everything):
    for component, workload in rendered.workloads(everything).items():
        metadata, spec = workload["spec"]["template"].values()
        assert (metadata["labels"]["team"], metadata["annotations"]["note"]) == ("platform", "yes")
        for key in ("imagePullSecrets", "tolerations", "priorityClassName"):
            assert spec[key] == EVERYTHING[key]
        own = EVERYTHING["nats"] if component == "nats" else EVERYTHING
        assert spec["nodeSelector"] == own["nodeSelector"]
        assert spec["securityContext"]["runAsUser"] == 1000700000
        assert not {"runAsGroup", "fsGroup"} & set(spec["securityContext"])
        last = spec["containers"][-1]
        assert (last["image"], last["imagePullPolicy"]) == (
            "registry.example.com/gryvia:2",
            "Always",
        )


def test_a_services_own_values_override_the_common_ones(everything):
    workloads = rendered.workloads(everything)
    assert [workloads[s]["spec"]["replicas"] for s in ("cost-meter", "ai-operator")] == [0, 2]
    (meter,) = rendered.pod_spec(everything, "cost-meter")["containers"]
    assert meter["resources"]["limits"] == {"cpu": "1", "memory": "1Gi"}
    assert meter["env"][-1] == EVERYTHING["costMeter"]["extraEnv"][0]


def test_only_what_has_a_spare_has_a_disruption_budget(default, everything):
    assert not of_kind(default, "PodDisruptionBudget")
    budgets = {each["metadata"]["name"] for each in of_kind(everything, "PodDisruptionBudget")}
    assert budgets == {f"gryvia-{name}" for name in [*Service, "nats"] if name != "cost-meter"}


def test_the_certificate_holds_every_name_that_nats_goes_by(everything):
    pem = rendered.secret(everything, "gryvia-nats-tls")["tls.crt"]
    names = rendered.certificate_names(x509.load_pem_x509_certificate(pem.encode()))

    assert installation(everything).cluster_bus_url == "tls://gryvia-nats.platform.svc:4222"
    assert {"gryvia-nats.platform.svc", "2001:db8::1", "bus.example.com", "192.0.2.1"} <= names
    routes = re.findall(r"@[^.]+(\.[^:]+):", rendered.environment(everything, "nats")["ROUTES"])
    assert len(routes) == 3
    assert {f"*{domain}" for domain in routes} <= names


def test_nats_is_exposed_and_stored_as_asked(everything):
    service = named(everything, "Service", "gryvia-nats")
    assert service["metadata"]["annotations"] == {"a": "b"}
    assert service["spec"]["type"] == "NodePort"
    assert [port["nodePort"] for port in service["spec"]["ports"]] == [30422]
    assert installation(everything).bus_url == EVERYTHING["nats"]["busUrl"]
    (claim,) = rendered.workloads(everything)["nats"]["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["storageClassName"] == "fast"


def test_without_persistence_no_claim_is_made():
    manifests = Release().render({"nats": {"persistence": {"enabled": False}}})

    assert "volumeClaimTemplates" not in rendered.workloads(manifests)["nats"]["spec"]
    volumes = rendered.pod_spec(manifests, "nats")["volumes"]
    assert {"name": "data", "emptyDir": {"sizeLimit": "5Gi"}} in volumes


def test_the_manuals_pools_reach_the_services_with_what_they_need(default, tmp_path):
    manual = (CHART.parents[2] / "docs/operators/autoscaling.md").read_text()
    manifests = Release().render(yaml.safe_load(manual.partition("```yaml")[2].partition("```")[0]))

    pools = settings(manifests, "priority-controller", tmp_path).pools
    assert [pool.gpu_type for pool in pools] == ["A100-80G", "L4"]
    assert installation(manifests).pools == pools
    plain, more = ({(it["kind"], it["metadata"]["name"]) for it in m} for m in (default, manifests))
    assert more - plain == {
        ("ClusterRole", "gryvia-ai-operator-pools"),
        ("ClusterRoleBinding", "gryvia-ai-operator-pools"),
        ("PriorityClass", "gryvia-placeholder"),
    }


def test_the_guards_switch_takes_its_service_away(tmp_path):
    manifests = Release().render({"aiOperator": {"checkpointGuard": False}})

    assert not settings(manifests, "ai-operator", tmp_path).checkpoint_guard
    others = set(Service) - {Service.CHECKPOINT_GUARD}
    assert set(rendered.workloads(manifests)) == {*others, "nats"}
    assert set(installation(manifests).services) == others


@pytest.mark.parametrize("ca", ["", CA], ids=["public CA", "own CA"])
def test_with_the_users_servers_the_chart_runs_no_nats(tmp_path, ca):
    servers = ["tls://a.example.com:4222", "tls://b.example.com:4333"]
    manifests = Release().render({"nats": {"externalServers": servers, "tls": {"ca": ca}}})

    labels = (each["metadata"].get("labels", {}) for each in manifests)
    assert "nats" not in {each.get("app.kubernetes.io/component") for each in labels}
    assert not installation(manifests).has_bus_keeper
    given = settings(manifests, "cost-meter", tmp_path)
    assert re.sub(r"cost-meter:\w+@", "", given.nats_url, count=2) == ",".join(servers)
    assert given.nats_url.count("@") == 2
    assert (given.nats_ca_file.read_text() if given.nats_ca_file else "") == ca
    egress = named(manifests, "NetworkPolicy", "gryvia-services")["spec"]["egress"]
    assert {4222, 4333} <= {port["port"] for rule in egress for port in rule["ports"]}


def test_the_users_certificate_replaces_the_generated_one():
    manifests = Release().render({"nats": {"tls": {"existingSecret": "mine", "ca": CA}}})

    assert not [s for s in of_kind(manifests, "Secret") if s["type"] == "kubernetes.io/tls"]
    (volume,) = (v for v in rendered.pod_spec(manifests, "nats")["volumes"] if v["name"] == "tls")
    assert volume["projected"]["sources"][0]["secret"]["name"] == "mine"
    assert installation(manifests).bus_ca == CA


def test_without_generated_credentials_every_rendering_is_the_same():
    values = {"credentials": {"generate": False}, "nats": {"replicas": 3, "tls": {"ca": CA}}}
    first, second = Release().render(values), Release().render(values)

    assert first == second
    assert not of_kind(first, "Secret")


def test_only_the_bus_is_open_to_everyone(default, everything):
    def sources(manifests, policy):
        rules = named(manifests, "NetworkPolicy", policy)["spec"]["ingress"]
        return {port["port"]: rule.get("from") for rule in rules for port in rule["ports"]}

    nats = named(default, "NetworkPolicy", "gryvia-nats")["spec"]["podSelector"]
    assert sources(default, "gryvia-nats") == {4222: None, 6222: [{"podSelector": nats}]}
    monitoring = {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}
    assert sources(default, "gryvia-services") == {8080: [{"namespaceSelector": monitoring}]}

    services = named(everything, "NetworkPolicy", "gryvia-services")["spec"]["podSelector"]
    assert services["matchExpressions"][0]["values"] == sorted(Service)
    chosen = EVERYTHING["networkPolicy"]["busFrom"]
    assert sources(everything, "gryvia-nats")[4222] == [{"podSelector": services}, *chosen]


def test_monitoring_carries_the_rules_and_the_dashboard_unchanged(default, everything):
    assert not of_kind(default, "PodMonitor") + of_kind(default, "PrometheusRule")
    rule = named(everything, "PrometheusRule", "gryvia")
    monitor = named(everything, "PodMonitor", "gryvia")
    dashboard = named(everything, "ConfigMap", "gryvia-dashboard")

    assert rule["spec"] == yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())
    assert dashboard["data"]["gryvia.json"] == (CHART / "monitoring/dashboard.json").read_text()
    assert {each["metadata"]["labels"]["release"] for each in (rule, monitor, dashboard)} == {"1"}
    (relabeling,) = monitor["spec"]["podMetricsEndpoints"][0]["relabelings"]
    assert (relabeling["targetLabel"], relabeling["replacement"]) == ("job", "gryvia-$1")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ({"crds": {"install": False}}, "CustomResourceDefinition"),
        ({"policies": {"enabled": False}}, "ValidatingAdmissionPolicy"),
        ({"networkPolicy": {"enabled": False}}, "NetworkPolicy"),
    ],
    ids=["crds", "policies", "networkPolicy"],
)
def test_a_switch_leaves_its_kind_out(default, values, kind):
    assert of_kind(default, kind)
    assert not of_kind(Release().render(values), kind)

"""`gryvia doctor` on a cluster in which one thing at a time is really broken."""

import json

import pytest
import yaml
from click.testing import CliRunner

from gryvia.access import roles
from gryvia.access.credentials import TEAM_SECRET, Credential
from gryvia.cli.main import gryvia
from gryvia.schema import kinds
from gryvia.schema.names import SYSTEM_NAMESPACE
from tests.integration.cli.user import User
from tests.integration.operations.faults import edited, without
from tests.support import helm
from tests.support.clusters import eventually, running_cluster, stopped
from tests.support.manifests import job
from tests.support.people import Person
from tests.support.spaces import Space, wait_of

SERVED = ("lab", "other")
JOBS_CRD, GUARDS_CRD = "gryviaaijobs.gryvia.io", "gryviacheckpointguards.gryvia.io"
HOLD = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/hold"
INSTALLATION = (kinds.CONFIG_MAP, "gryvia-installation")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"GRYVIA_NAMESPACES": ",".join(SERVED)}
    with running_cluster(tmp_path_factory.mktemp("home"), pretend=True, env=env) as up:
        yield up


@pytest.fixture(scope="module")
def admin(cluster):
    return User(cluster, "lab")


@pytest.fixture(scope="module")
def member(cluster, admin):
    """Makes someone who has only what `access grant` is told to give."""

    def make(name, *flags):
        admin.run(" ".join(["access grant --user", name, *flags]))
        return person(cluster, name)

    return make


@pytest.fixture(scope="module")
def ada(cluster, member):
    """She may also see the nodes, prices and storage."""
    cluster.api.create(roles.binding(roles.CLUSTER_VIEWER, None, [roles.person("User", "ada")]))
    return member("ada")


def person(cluster, name):
    return User(cluster, "lab", Person(cluster, name).env)


def examine(user):
    env = user.cluster.environ() | user.env
    line = f"doctor -n {user.namespace} -o json"
    result = CliRunner().invoke(gryvia, line, env=env, catch_exceptions=False)
    findings = json.loads(result.stdout)["findings"]
    assert result.exit_code == any(it["verdict"] == "problem" for it in findings)
    assert all("fix" in it for it in findings if it["verdict"] in ("problem", "warning"))
    return findings


def checks(findings, verdict):
    return {finding["check"] for finding in findings if finding["verdict"] == verdict}


def told(user, check, verdict="problem"):
    """The text of such findings, once there is one. The check must not also say that it is fine."""
    __tracebackhide__ = True

    def found():
        own = [finding for finding in examine(user) if finding["check"] == check]
        assert checks(own, verdict), own
        assert verdict == "ok" or not checks(own, "ok"), own
        return " ".join(
            f"{it['message']} {it.get('fix')}" for it in own if it["verdict"] == verdict
        )

    return eventually(found)


def test_a_sound_cluster_passes_every_check(admin):
    report = yaml.safe_load(admin.run("doctor -o yaml").stdout)

    assert {finding["verdict"] for finding in report["findings"]} == {"ok"}


def test_a_member_is_told_what_was_not_checked(member):
    user = member("al")
    told(user, "bus", "ok")  # once NATS has learnt of the new credential

    findings = examine(user)

    assert checks(findings, "ok") == {"installation", "namespace", "your-rights", "services", "bus"}
    assert len(checks(findings, "unchecked")) == len(findings) - 5


def test_a_viewer_and_a_stranger_are_told_whom_to_ask(cluster, member):
    viewer, stranger = member("vi", "--viewer"), person(cluster, "nobody")

    assert "may see the jobs of lab, but not run any" in told(viewer, "your-rights", "warning")
    assert "no credential for the bus" in told(viewer, "bus", "unchecked")
    assert "gryvia access grant -n lab --user nobody" in told(stranger, "your-rights")


def test_one_missing_right_of_a_user_is_named(cluster, member):
    user = member("bo")
    rules = cluster.api.get(kinds.CLUSTER_ROLE, roles.USER)["rules"]
    fewer = [rule for rule in rules if rule["resources"] != ["pods/log"]]

    with edited(cluster, kinds.CLUSTER_ROLE, roles.USER, "/rules", fewer):
        assert "bo may not get pods/log in lab." in told(user, "your-rights")


def test_a_services_missing_right_is_named_in_any_served_namespace(cluster, admin):
    with without(cluster, kinds.ROLE_BINDING, "gryvia-cost-meter-jobs", "other"):
        text = told(admin, "service-rights")

    assert text.startswith("gryvia-cost-meter may not ")
    assert "create/update/delete gryviausagerecords in other" in text
    assert "in lab" not in text


def test_anyone_finds_a_missing_crd(cluster, admin):
    with without(cluster, kinds.CRD, GUARDS_CRD):
        assert f"lacks {GUARDS_CRD}." in told(admin, "crds")
        assert f"lacks {GUARDS_CRD}." in told(person(cluster, "cy"), "crds")


def test_an_outdated_crd_is_a_problem_unless_the_cli_is_of_another_version(cluster, admin):
    with edited(cluster, kinds.CRD, JOBS_CRD, HOLD):
        assert "in status.hold." in told(admin, "crds")
        with edited(cluster, *INSTALLATION, "/data/version", "0.0.1", SYSTEM_NAMESPACE):
            assert "in status.hold." in told(admin, "crds", "warning")
            assert "Install version 0.0.1" in told(admin, "installation", "warning")


def test_policies_that_are_missing_or_only_warn_are_named(cluster, admin):
    with (
        without(cluster, kinds.VALIDATING_POLICY, "gryvia-pods"),
        without(cluster, kinds.VALIDATING_BINDING, "gryvia-served-namespaces"),
        edited(
            cluster, kinds.VALIDATING_BINDING, "gryvia-scale", "/spec/validationActions", ["Warn"]
        ),
    ):
        assert ": gryvia-scale, gryvia-pods, gryvia-served-namespaces." in told(admin, "policies")


def test_a_gpu_node_without_a_type_is_named(cluster, ada):
    labels = cluster.api.get(kinds.NODE, "node-1")["metadata"]["labels"]
    plain = {key: value for key, value in labels.items() if "gpu" not in key}

    with edited(cluster, kinds.NODE, "node-1", "/metadata/labels", plain):
        assert "kubectl label node node-1 gryvia.io/gpu=TYPE" in told(ada, "nodes")


def test_a_cordoned_node_is_a_warning(cluster, ada):
    cluster.kubectl("cordon", "node-0")
    assert "cordoned or not ready: node-0." in told(ada, "nodes", "warning")
    cluster.kubectl("uncordon", "node-0")


def test_a_gpu_type_whose_price_is_disabled_has_none(cluster, ada):
    with edited(cluster, kinds.GPU_SKU, "a100-80g", "/spec/enabled", False):
        assert "no price for A100-80G" in told(ada, "prices")
        table = ada.run("doctor", exits=1).stdout.splitlines()

    assert [row.split()[1] for row in table if row.startswith("prices")] == ["problem", "fix"]
    assert table[-1] == "1 problem, 0 warnings, 4 not checked."


def test_storage_without_a_default_class_is_a_warning(cluster, ada):
    with edited(cluster, kinds.STORAGE_CLASS, "standard", "/metadata/annotations", {}):
        assert "Choose one of standard" in told(ada, "storage", "warning")
    with without(cluster, kinds.STORAGE_CLASS, "standard"):
        assert "There is no StorageClass" in told(ada, "storage", "warning")


def test_a_namespace_that_is_not_served_is_told_which_are(cluster, ada):
    assert "choose from lab, other." in told(User(cluster, "default", ada.env), "namespace")
    assert "There is no namespace lba." in told(User(cluster, "lba"), "namespace")


def test_without_an_installation_nothing_is_assumed_to_be_served(cluster, admin):
    with without(cluster, *INSTALLATION, SYSTEM_NAMESPACE):
        findings = examine(admin)

    assert "installation" in checks(findings, "problem")
    assert {"namespace", "service-rights", "services"} <= checks(findings, "unchecked")


def test_an_installation_in_a_later_format_is_a_problem(cluster, ada):
    with edited(cluster, *INSTALLATION, "/data/format", "2", SYSTEM_NAMESPACE):
        assert "has format 2" in told(ada, "installation")


def test_a_service_without_a_leader_counts_only_if_it_is_deployed(cluster, ada):
    with stopped(cluster, "checkpoint-guard"):
        assert "-l app.kubernetes.io/component=checkpoint-guard" in told(ada, "services")
        with edited(cluster, *INSTALLATION, "/data/services", "ai-operator", SYSTEM_NAMESPACE):
            assert told(ada, "services", "ok")


def test_a_pod_of_the_installation_that_is_not_ready_is_named(cluster, admin):
    metadata = {"name": "gryvia-nats-0", "labels": {"app.kubernetes.io/name": "gryvia"}}
    spec = {"nodeSelector": {"no": "such"}, "containers": [{"name": "nats", "image": "nats"}]}
    system = Space(cluster, SYSTEM_NAMESPACE)
    system.create(kinds.POD.manifest(metadata, spec=spec))

    assert "Not ready: gryvia-nats-0." in told(admin, "pods")
    system.delete(kinds.POD, "gryvia-nats-0")


def test_a_bus_that_refuses_is_told_without_the_password(cluster, ada):
    url = cluster.env()["GRYVIA_NATS_URL"].replace("@", "stale@")

    text = told(User(cluster, "lab", ada.env | {"GRYVIA_NATS_URL": url}), "bus")

    assert "gryvia access grant -n lab" in text
    assert "stale" not in text


def test_another_namespaces_credential_is_refused(cluster, ada):
    secret = cluster.api.get(kinds.SECRET, TEAM_SECRET, "lab")
    url = Credential.from_secret(secret).sign_in(cluster.state().bus_url)

    text = told(User(cluster, "other", ada.env | {"GRYVIA_NATS_URL": url}), "bus")

    assert 'this credential is for the namespace "lab"' in text


def test_a_bus_that_is_down_is_seen_even_without_a_credential(cluster, admin, member):
    viewer, lab = member("di", "--viewer"), Space(cluster, "lab")

    with stopped(cluster, "nats"):
        assert told(admin, "bus").endswith("is down. Run: gryvia local start nats")
        lab.create(job(command=["sleep", "0"]))
        lab.until("train", check=lambda status: wait_of(status) == "BusDown")
        assert "holds up 1 job here" in told(viewer, "bus")


def test_a_user_whom_the_cluster_does_not_know_gets_an_error_and_no_report(cluster):
    expired = Person(cluster, "expired")
    expired.kubeconfig.write_text(expired.kubeconfig.read_text().replace("token: ", "token: old"))

    result = User(cluster, "lab", expired.env).run("doctor", exits=1)

    assert (result.stdout, "log in again" in result.stderr) == ("", True)


@pytest.mark.slow
@pytest.mark.thorough
def test_the_helm_commands_that_it_gives_mend_what_it_found(cluster, shell):
    def problems(namespace):
        report = json.loads(shell(f"gryvia doctor -n {namespace} -o json || true"))
        # The release's pods only pretend here, so its bus is left out.
        own = ("namespace", "crds", "policies", "service-rights")
        return [it for it in report["findings"] if it["check"] in own and it["verdict"] != "ok"]

    release = helm.Release(cluster.layout.kubeconfig)
    release.install({"namespaces": SERVED}, "--take-ownership", "--force-conflicts")
    assert problems("lab") == []
    cluster.api.patch(kinds.CRD, JOBS_CRD, [{"op": "remove", "path": HOLD}], patch_type="json")
    cluster.api.delete(kinds.VALIDATING_POLICY, "gryvia-pods")
    cluster.api.delete(kinds.CLUSTER_ROLE, "gryvia-cost-meter")
    eventually(lambda: len(problems("default")) == 4)

    for finding in problems("default"):
        command = finding["fix"].removeprefix("Run: ").partition("#")[0]
        shell(f"{command} || {command} --force-conflicts")

    eventually(lambda: problems("default") == [])

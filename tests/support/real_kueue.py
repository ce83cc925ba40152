"""Runs a real Kueue controller against a local cluster, with its own role and its webhooks.

`KUEUE_BINARY` names the controller, and `KUEUE_SOURCE` a checkout of the same release, from which
its CRDs, role and webhook rules are read. It listens on loopback only.
"""

import os
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from gryvia.access import roles
from gryvia.local import ports
from gryvia.local.state import LOOPBACK
from gryvia.schema import kinds, kueue
from tests.support.clusters import ApiError, eventually
from tests.support.kueue import KINDS, documents, install_crds
from tests.support.people import Person

BINARY, SOURCE = os.environ.get("KUEUE_BINARY"), os.environ.get("KUEUE_SOURCE")
IS_GIVEN = bool(BINARY and SOURCE)
NAMESPACE, USER = "kueue-system", "kueue"
# Without these the controller does not start: it puts its certificate into their conversion hooks.
_CONVERTED = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")


@contextmanager
def running_kueue(cluster, folder: Path, **configuration):
    """`configuration` adds to Kueue's. Its log is `folder/kueue.log`."""
    certificate = _write_certificate(folder)
    with ports.reserve(["webhook", "metrics", "health"], {}) as port:
        hook = {"url": f"https://{LOOPBACK}:{port['webhook']}", "caBundle": certificate["tls.crt"]}
        _install(cluster.api, Path(SOURCE) / "config/components", hook, certificate)
    settings = {
        "apiVersion": f"config.{kueue.GROUP}/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "webhook": {"host": LOOPBACK, "port": port["webhook"], "certDir": str(folder)},
        "metrics": {"bindAddress": f"{LOOPBACK}:{port['metrics']}"},
        "health": {"healthProbeBindAddress": f"{LOOPBACK}:{port['health']}"},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
        # That server would also write its certificate to /visibility.
        "featureGates": {"VisibilityOnDemand": False},
        "visibilityServer": {"bindAddress": LOOPBACK},
    }
    (folder / "kueue.yaml").write_text(yaml.safe_dump(settings | configuration))
    kubeconfig = Person(cluster, USER).kubeconfig
    command = [BINARY, f"--config={folder / 'kueue.yaml'}", f"--kubeconfig={kubeconfig}"]
    with (folder / "kueue.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
    try:
        eventually(lambda: _answers(cluster.api, process, folder), timeout=180)
        yield process
    finally:
        process.kill()
        process.wait()


def _install(api, components, hook, certificate):
    def at(path):
        return hook | {"url": hook["url"] + path}

    crds = documents(*sorted((components / "crd/bases").glob("*.yaml")))
    for spec in (crd["spec"] for crd in crds if crd["spec"]["names"]["plural"] in _CONVERTED):
        webhook = {"clientConfig": at("/convert"), "conversionReviewVersions": ["v1"]}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    install_crds(api, crds)

    api.apply(kinds.NAMESPACE.manifest({"name": NAMESPACE}))
    secret = {"namespace": NAMESPACE, "name": "kueue-webhook-server-cert"}
    api.apply(kinds.SECRET.manifest(secret, data=certificate))
    (role,) = documents(components / "rbac/role.yaml")
    for rule in role["rules"]:  # a release's manifests have this prefix too
        if "admissionregistration.k8s.io" in rule["apiGroups"]:
            rule["resourceNames"] = [f"kueue-{name}" for name in rule.get("resourceNames", [])]
    secrets = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]}
    api.apply(role | {"metadata": {"name": USER}, "rules": [*role["rules"], secrets]})
    api.apply(roles.binding(USER, None, [roles.person("User", USER)]))

    for configuration in documents(components / "webhook/manifests.yaml"):
        configuration["metadata"]["name"] = f"kueue-{configuration['metadata']['name']}"
        configuration["webhooks"] = [
            each | {"clientConfig": at(each["clientConfig"]["service"]["path"])}
            for each in configuration["webhooks"]
            if each["rules"][0]["apiGroups"][0] in ("batch", kueue.GROUP)
        ]
        api.apply(configuration)


def _answers(api, process, folder):
    if process.poll() is not None:
        raise RuntimeError(f"Kueue has ended; see {folder / 'kueue.log'}")
    try:
        trial = KINDS.flavor.manifest({"name": "trial"})
        stored = api.request("POST", KINDS.flavor.path(), trial, dryRun="All")
    except ApiError:
        return False
    return bool(stored["metadata"].get("finalizers"))  # which its webhook adds


def _write_certificate(folder):
    """Its own authority, with the names that Kueue looks for, so that Kueue makes no other."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "kueue-ca")])
    hosts = map(x509.DNSName, ["kueue-ca", f"kueue-webhook-service.{NAMESPACE}.svc"])
    addresses = x509.SubjectAlternativeName([*hosts, x509.IPAddress(IPv4Address(LOOPBACK))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(addresses, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    pair = {
        "crt": certificate.public_bytes(pem),
        "key": key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain),
    }
    for ending, data in pair.items():
        (folder / f"tls.{ending}").write_bytes(data)
    encoded = {ending: b64encode(data).decode() for ending, data in pair.items()}
    return {f"{use}.{ending}": text for use in ("ca", "tls") for ending, text in encoded.items()}

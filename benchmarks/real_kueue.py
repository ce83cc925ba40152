"""Runs a real Kueue controller against a local cluster, with its own role and its webhooks.

It listens on loopback only.
"""

import json
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from gryvia.access import roles
from gryvia.local import bootstrap, ports
from gryvia.local.api import AdminApi, ApiError
from gryvia.local.cluster import LocalCluster
from gryvia.local.launcher import Launcher
from gryvia.local.processes import Processes
from gryvia.local.state import LOOPBACK
from gryvia.schema import kinds, kueue
from gryvia.schema.kinds import Json, Kind

NAME, NAMESPACE = "kueue", "kueue-system"
KINDS = kueue.KueueKinds.at()
CLUSTER_QUEUE = Kind(KINDS.workload.api_version, "ClusterQueue", "clusterqueues", namespaced=False)

_COMPONENTS = "config/components"
_CONFIGURATION = "manager/controller_manager_config.yaml"
# Without these the controller does not start: it puts its certificate into their conversion hooks.
_CONVERTED = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")


@dataclass(frozen=True)
class Release:
    binary: Path
    components: Path
    """Its CRDs, settings, role and webhook rules."""

    @classmethod
    def at(cls, binary: str, source: str | None = None) -> Self:
        """`source` is a checkout of the same release, by default the one that holds the binary."""
        path = Path(binary).resolve()
        if not path.is_file():
            raise FileNotFoundError(f"{binary} is not a file. Name Kueue's controller.")
        for checkout in [Path(source)] if source else path.parents:
            if (checkout / _COMPONENTS).is_dir():
                return cls(path, checkout / _COMPONENTS)
        raise FileNotFoundError(
            f"There is no {_COMPONENTS} in {source or f'the folders above {binary}'}. "
            "Name a checkout of the same release of Kueue as its source."
        )


@contextmanager
def running_kueue(cluster: LocalCluster, release: Release) -> Iterator[int]:
    """Yields its pid once its webhooks answer. Its log is beside those of the cluster."""
    layout, state = cluster.layout, cluster.state()
    api, folder = AdminApi(layout, state), layout.run / NAME
    folder.mkdir()
    with ports.reserve(["webhook", "metrics", "health"], {}) as port:
        _install(api, release, f"https://{LOOPBACK}:{port['webhook']}", _write_certificate(folder))
        wait = Launcher(layout, state, Processes(layout)).wait
        wait(lambda: bootstrap.crds_established(api), "Kueue's CRDs", blame="kube-apiserver")

    kubeconfig = yaml.safe_load(layout.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["as"] = NAME
    shipped = yaml.safe_load((release.components / _CONFIGURATION).read_text())
    configuration = shipped | _local_settings(folder, port)
    command = [str(release.binary)]
    for flag, content in {"config": configuration, "kubeconfig": kubeconfig}.items():
        (folder / flag).write_text(yaml.safe_dump(content))
        command.append(f"--{flag}={folder / flag}")

    with (
        layout.log(NAME).open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        try:
            wait(lambda: process.poll() is not None or _answers(api), "Kueue", blame=NAME)
            if process.poll() is not None:
                raise RuntimeError(f"Kueue has ended: {layout.log(NAME).read_text()[-2000:]}")
            yield process.pid
        finally:
            process.kill()


def _local_settings(folder: Path, port: dict[str, int]) -> Json:
    return {
        "namespace": NAMESPACE,
        "webhook": {"host": LOOPBACK, "port": port["webhook"], "certDir": str(folder)},
        "metrics": {"bindAddress": f"{LOOPBACK}:{port['metrics']}"},
        "health": {"healthProbeBindAddress": f"{LOOPBACK}:{port['health']}"},
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"qps": 1000, "burst": 1000},  # as Kubernetes' own controllers here
        "integrations": {"frameworks": ["batch/job"]},
        # That server would also write its certificate to /visibility.
        "featureGates": {"VisibilityOnDemand": False},
        "visibilityServer": {"bindAddress": LOOPBACK},
    }


def _install(api: AdminApi, release: Release, url: str, certificate: dict[str, str]) -> None:
    def read(pattern: str) -> list[Json]:
        texts = (path.read_text() for path in sorted(release.components.glob(pattern)))
        return [each for text in texts for each in yaml.load_all(text, yaml.CSafeLoader)]

    def hook(path: str) -> Json:
        return {"url": url + path, "caBundle": certificate["tls.crt"]}

    crds = read("crd/bases/*.yaml")
    for spec in (crd["spec"] for crd in crds if crd["spec"]["names"]["plural"] in _CONVERTED):
        webhook = {"clientConfig": hook("/convert"), "conversionReviewVersions": ["v1"]}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}

    (role,) = read("rbac/role.yaml")
    for rule in role["rules"]:  # a release's manifests have this prefix too
        if "admissionregistration.k8s.io" in rule["apiGroups"]:
            rule["resourceNames"] = [f"kueue-{name}" for name in rule.get("resourceNames", [])]
    secrets = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]}
    secret = {"namespace": NAMESPACE, "name": "kueue-webhook-server-cert"}
    for manifest in (
        *crds,
        kinds.NAMESPACE.manifest({"name": NAMESPACE}),
        kinds.SECRET.manifest(secret, data=certificate),
        role | {"metadata": {"name": NAME}, "rules": [*role["rules"], secrets]},
        roles.binding(NAME, None, [roles.person("User", NAME)]),
    ):
        api.apply(kinds.kind_of(manifest).path(manifest["metadata"].get("namespace")), manifest)

    for hooks in read("webhook/manifests.yaml"):
        hooks["metadata"]["name"] = f"kueue-{hooks['metadata']['name']}"
        hooks["webhooks"] = [
            each | {"clientConfig": hook(each["clientConfig"]["service"]["path"])}
            for each in hooks["webhooks"]
            if each["rules"][0]["apiGroups"][0] in ("batch", kueue.GROUP)
        ]
        api.apply(f"/apis/{hooks['apiVersion']}/{hooks['kind'].lower()}s", hooks)


def _answers(api: AdminApi) -> bool:
    trial = KINDS.flavor.manifest({"name": "trial"})
    try:
        stored = api.send("POST", KINDS.flavor.path(), trial, query={"dryRun": "All"})
    except ApiError:
        return False
    return bool(json.loads(stored)["metadata"].get("finalizers"))  # which its webhook adds


def _write_certificate(folder: Path) -> dict[str, str]:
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

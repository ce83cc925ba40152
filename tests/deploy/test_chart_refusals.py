"""Values that are wrong, or would do nothing, are refused by name."""

import json

import pytest

from tests.support.helm import CHART, HelmError, Release

pytestmark = pytest.mark.slow

EXTERNAL = "nats.externalServers={tls://nats.example.com:4222}"
PLAIN = "nats.tls.enabled=false"

REFUSALS = {
    "replicaCount=2": "'replicaCount' not allowed",
    "aiOperator.admisionGate=true": "'admisionGate' not allowed",
    "costMeter.checkpointGuard=true": "'checkpointGuard' not allowed",
    "services.resources.limit.cpu=1": "'limit' not allowed",
    "services.leaseSeconds=null": "missing property 'leaseSeconds'",
    "colonies.secrets={}": "/colonies/secrets",
    "namespaces={Vision}": "/namespaces/0",
    "nats.replicas=2": "must be one of 1, 3",
    "events.retentionSize=1GB": "/events/retentionSize",
    "podSecurityContext.runAsUser=0": "/podSecurityContext/runAsUser",
    "nats.busUrl=tls://user:password@bus.example.com:4222": "/nats/busUrl",
    "monitoring.prometheus.url=https://user:password@example.com": "/monitoring/prometheus/url",
    "monitoring.prometheus.ca=a": "monitoring.prometheus.ca would have no effect",
    "monitoring.prometheus.url=https://a,monitoring.prometheus.ca=PRIVATE KEY": "a private key",
    "nats.busUrl=nats://bus.example.com:4222": "Start it with tls://",
    f"{EXTERNAL},{PLAIN}": "Start it with nats://",
    f"{EXTERNAL},nats.service.type=NodePort": "nats.service.type would have no effect",
    f"{EXTERNAL},nats.tls.extraNames={{a}}": "nats.tls.extraNames would have no effect",
    f"{PLAIN},nats.tls.existingSecret=mine": "nats.tls.existingSecret would have no effect",
    f"{PLAIN},nats.service.type=LoadBalancer": "passwords would leave the cluster as plain text",
    "nats.service.nodePort=30422": "nats.service.nodePort would have no effect",
    "nats.service.loadBalancerSourceRanges={192.0.2.0/24}": "is not LoadBalancer",
    "nats.persistence.enabled=false,nats.persistence.storageClass=a": "storageClass would have no",
    "aiOperator.checkpointGuard=false,checkpointGuard.replicas=2": "checkpointGuard would have no",
    "nats.tls.ca=a": "nats.tls.ca would have no effect",
    "nats.tls.existingSecret=mine": "no ca.crt in the Secret gryvia-system/mine",
    "credentials.generate=false": "no ca.crt in the Secret gryvia-system/gryvia-nats-tls",
    "nats.tls.existingSecret=mine,nats.tls.ca=ca.crt": "is not a PEM certificate",
    "nats.tls.existingSecret=mine,nats.tls.ca=BEGIN PRIVATE KEY": "holds a private key",
    "events.retentionSize=3Gi": "at least twice events.retentionSize (3Gi)",
    "costMeter.extraEnv[0].name=GRYVIA_LOG_LEVEL": "cost-meter has GRYVIA_LOG_LEVEL",
    r"podLabels.app\.kubernetes\.io/name=mine": "podLabels has app.kubernetes.io/name",
}


@pytest.mark.parametrize("assignments", REFUSALS)
def test_refused(assignments):
    with pytest.raises(HelmError) as refusal:
        Release().render({}, "--set", assignments)
    assert REFUSALS[assignments] in str(refusal.value)


def test_a_pod_monitor_that_could_not_scrape_is_refused():
    values = {"monitoring": {"podMonitor": {"enabled": True}}, "networkPolicy": {"metricsFrom": []}}
    with pytest.raises(HelmError, match=r"Name its namespace in networkPolicy\.metricsFrom"):
        Release().render(values)


def test_no_section_of_the_schema_takes_unknown_keys():
    def open_sections(node, path):
        if "properties" in node and node.get("additionalProperties") is not False:
            yield path
        for key, child in node.items():
            if isinstance(child, dict):
                yield from open_sections(child, f"{path}/{key}")

    assert not list(open_sections(json.loads((CHART / "values.schema.json").read_text()), ""))

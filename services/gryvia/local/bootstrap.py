"""What a local cluster holds before anyone submits to it."""

import json
import re
from collections.abc import Collection
from importlib.metadata import version

from gryvia.access import adapter, colonies, policies, pools, roles
from gryvia.access.installation import Installation
from gryvia.local.api import AdminApi, ApiError
from gryvia.local.options import LOCAL_NODE_LABEL, PROVISIONER
from gryvia.local.pools import request_crd
from gryvia.local.state import State
from gryvia.schema import adapted
from gryvia.schema.colony import DEFAULT_SECRET
from gryvia.schema.crds import all_crds
from gryvia.schema.kinds import (
    AI_JOB,
    CRD,
    GPU_SKU,
    MUTATING_POLICY,
    NAMESPACE,
    NODE,
    QUOTA,
    STORAGE_CLASS,
    Json,
    kind_of,
)
from gryvia.schema.names import NODE_LEASE_NAMESPACE, SUBMITTER_ANNOTATION, SYSTEM_NAMESPACE

PRETEND_HOURLY_RATE = 1.0

_LOCAL_NODES = f"{NODE.path()}?labelSelector={LOCAL_NODE_LABEL}"
# Taints that the control plane lifts by itself; the user's own may stay.
_PASSING_TAINTS = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}


def install_crds(api: AdminApi, state: State) -> None:
    for crd in all_crds():
        api.apply(CRD.path(), crd)
    for kind in adapted.KINDS if state.job_adapter else ():
        api.create_if_absent(CRD.path(), adapted.crd_of(kind))
    if state.pools:
        api.create_if_absent(CRD.path(), request_crd())


def crds_established(api: AdminApi) -> bool:
    """And listed: a policy that finds its parameters' kind missing looks again only after 30 s."""
    if not all(_holds(crd, "Established") for crd in api.get(CRD.path())["items"]):
        return False
    try:
        listed = api.get(f"/apis/{QUOTA.api_version}")["resources"]
    except ApiError as error:
        if error.status == 404:
            return False
        raise
    return any(each["name"] == QUOTA.plural for each in listed)


def install_access(api: AdminApi, state: State) -> None:
    """What the chart installs besides pods."""
    served = state.namespaces
    for name in (SYSTEM_NAMESPACE, NODE_LEASE_NAMESPACE, *served):
        api.create_if_absent(NAMESPACE.path(), {"metadata": {"name": name}})
    installation = Installation(
        version=version("gryvia"),
        namespaces=served,
        bus_url=(state.published or state).bus_url,
        has_bus_keeper=True,
        pools=tuple(pool.spec for pool in state.pools),
    )
    manifests = [
        installation.to_config_map(),
        *(user.to_secret(SYSTEM_NAMESPACE) for user in state.bus_users.values()),
        roles.user_role(map(adapter.user_right, adapted.KINDS if state.job_adapter else ())),
        *roles.common_manifests(SYSTEM_NAMESPACE),
        *roles.keeper_manifests(SYSTEM_NAMESPACE),
        colonies.sender_role(),
        *policies.guarding_manifests(SYSTEM_NAMESPACE),
        *policies.stamping_manifests(SYSTEM_NAMESPACE, MUTATING_POLICY.api_version),
        *(policies.served_manifests(served) if served else []),
    ]
    for namespace in served or [None]:
        manifests += roles.served_bindings(SYSTEM_NAMESPACE, namespace)
    if state.env.get("GRYVIA_COLONIES") == "true":
        manifests += colonies.home_manifests(SYSTEM_NAMESPACE, [DEFAULT_SECRET])
    if state.job_adapter:
        manifests += adapter.common_manifests(SYSTEM_NAMESPACE)
        manifests += [adapter.served_binding(SYSTEM_NAMESPACE, each) for each in served or [None]]
    if state.pools:
        manifests += [pools.request_role(), pools.placeholder_priority()]
        manifests += [pools.request_binding(SYSTEM_NAMESPACE, each) for each in served or [None]]
    for manifest in manifests:
        api.apply(kind_of(manifest).path(manifest["metadata"].get("namespace")), manifest)


def install_defaults(api: AdminApi, state: State) -> None:
    api.create_if_absent(
        STORAGE_CLASS.path(),
        {
            "metadata": {
                "name": "standard",
                "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
            },
            "provisioner": PROVISIONER,
        },
    )
    possible = (*state.nodes, *state.pool_nodes)
    for gpu_type in sorted({node.gpu_type for node in possible} - set(state.priced)):
        api.create_if_absent(GPU_SKU.path(), _sku(gpu_type))
        state.priced.append(gpu_type)


def remove_old_nodes(api: AdminApi, wanted: Collection[str]) -> None:
    """Delete the nodes of an earlier `up` that this one does not have."""
    for node in api.get(_LOCAL_NODES)["items"]:
        if (name := node["metadata"]["name"]) not in wanted:
            api.send("DELETE", NODE.path(name=name))


def pods_can_run(api: AdminApi) -> bool:
    try:
        api.get("/api/v1/namespaces/default/serviceaccounts/default")
        api.get("/api/v1/namespaces/default/configmaps/kube-root-ca.crt")
    except ApiError as error:
        if error.status == 404:
            return False
        raise
    return all(
        _holds(node, "Ready")
        and not any(taint["key"] in _PASSING_TAINTS for taint in node["spec"].get("taints", []))
        for node in api.get(_LOCAL_NODES)["items"]
    )


def jobs_can_be_stored(api: AdminApi, state: State) -> bool:
    """The API server takes up new policies each second, and the schemas that the stamping one
    needs only every five. Between the two it answers 503 to every job from kubectl."""
    spec = {"type": "training", "image": "trial", "gpus": 0}
    trial = AI_JOB.manifest({"generateName": "trial-"}, spec=spec)
    path = AI_JOB.path(state.namespaces[0] if state.namespaces else "default")
    try:
        stored = json.loads(api.send("POST", path, trial, query={"dryRun": "All"}))
    except ApiError as error:
        return error.status < 500  # a refusal, say by someone's own policy, comes after the stamp
    return SUBMITTER_ANNOTATION in stored["metadata"].get("annotations", {})


def _sku(gpu_type: str) -> Json:
    return {
        "apiVersion": GPU_SKU.api_version,
        "kind": GPU_SKU.name,
        "metadata": {
            "name": re.sub(r"[^a-z0-9]+", "-", gpu_type.lower()),
            "annotations": {"kubernetes.io/description": "A pretend price for a pretend GPU."},
        },
        "spec": {
            "gpuType": gpu_type,
            "hourlyRate": PRETEND_HOURLY_RATE,
            "currency": "USD",
            "enabled": True,
        },
    }


def _holds(resource: Json, condition: str) -> bool:
    conditions = resource.get("status", {}).get("conditions") or []
    return any(c["type"] == condition and c["status"] == "True" for c in conditions)

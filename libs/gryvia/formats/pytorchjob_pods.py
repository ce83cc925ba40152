"""Makes a PyTorchJob's pod templates fit for roles, with a notice for all that is left out."""

from collections.abc import Iterator

from gryvia.formats.checks import entries, section
from gryvia.formats.problems import FieldPath
from gryvia.schema import kubeflow
from gryvia.schema.attempt import DEFAULT_GRACE_SECONDS
from gryvia.schema.kinds import Json
from gryvia.schema.names import HOST_NAME_LABEL
from gryvia.schema.pod_fields import PREFERRED, REQUIRED
from gryvia.schema.pod_template import PodSpec, is_reserved

Note = tuple[FieldPath, str]

# Without the devices of its claims a job would start, and could not work.
_DISPENSABLE = {name: why for name, why in PodSpec.refused.items() if name != "resourceClaims"}
_UNKNOWN_TO_PLACEMENT = ("namespaceSelector", "matchLabelKeys", "mismatchLabelKeys")
# The API server drops these without a word, so published examples have them.
_MISPLACED = ("imagePullPolicy", "imagePullSecrets")
_OF_ONE_POD = ("name", "generateName", "namespace", "finalizers")


def prune(replica: Json) -> Iterator[Note]:
    """Take out of an unchecked replica spec what a role cannot have."""
    drop_blanks(replica)
    for name in _MISPLACED:
        if replica.pop(name, None) is not None:
            yield (name,), "left out, as Kubeflow would: it belongs in the template"
    policy = replica.get("restartPolicy", "OnFailure")
    for path, note in _prune_metadata(section(replica, "template", "metadata")):
        yield ("template", "metadata", *path), note
    for path, note in _prune_pod(section(replica, "template", "spec"), policy):
        yield ("template", "spec", *path), note


def drop_blanks(*parts: Json) -> None:
    """To Kubernetes a field that is "" is not set, and charts and clients write many of those."""
    for part in parts:
        for name in [name for name, value in part.items() if value == ""]:
            del part[name]


def _prune_metadata(metadata: Json) -> Iterator[Note]:
    for name in _OF_ONE_POD:
        if metadata.pop(name, None):
            yield (name,), "left out: a Job makes these pods, and names them"
    for marks in ("labels", "annotations"):
        for key in [key for key in section(metadata, marks) if is_reserved(str(key))]:
            del metadata[marks][key]
            yield (marks, key), "left out: only Gryvia sets this on a pod"


def _prune_pod(pod: Json, restart_policy: object) -> Iterator[Note]:
    drop_blanks(pod, *(each for _, each in entries(pod, "tolerations")))
    for field in ("initContainers", "containers"):
        for index, container in entries(pod, field):
            yield from (((field, index, *path), note) for path, note in _prune_container(container))
    if node := pod.pop("nodeName", None):
        pod["nodeSelector"] = section(pod, "nodeSelector") | {HOST_NAME_LABEL: node}
        reason = f"Gryvia places the pods, so this is taken as the node label {HOST_NAME_LABEL}"
        yield ("nodeName",), reason
    implied = {
        "restartPolicy": restart_policy,
        "terminationGracePeriodSeconds": DEFAULT_GRACE_SECONDS,
    }
    for name, reason in _DISPENSABLE.items():
        if name in pod and pod.pop(name) != implied.get(name):
            yield (name,), f"left out: {reason}"
    for path, term in _pod_terms(section(pod, "affinity")):
        for name in _UNKNOWN_TO_PLACEMENT:
            if term.pop(name, None) is not None:
                reason = "left out: Gryvia matches a term by its labelSelector and namespaces"
                yield ("affinity", *path, name), reason


def _prune_container(container: Json) -> Iterator[Note]:
    drop_blanks(container, *(each for _, each in entries(container, "volumeMounts")))
    for side in ("requests", "limits"):
        amounts = section(container, "resources", side)
        for name in [name for name, amount in amounts.items() if amount is None]:
            del amounts[name]
            yield ("resources", side, name), "has no value, so as in Kubeflow the pods get none"


def _pod_terms(affinity: Json) -> Iterator[tuple[FieldPath, Json]]:
    for kind in ("podAffinity", "podAntiAffinity"):
        for force, inner in ((REQUIRED, ()), (PREFERRED, ("podAffinityTerm",))):
            for index, term in entries(section(affinity, kind), force):
                yield (kind, force, index, *inner), section(term, *inner)


def put_trainer_first(pod: Json) -> int:
    """With Kubeflow's port, which it need not name. Returns where it stood."""
    containers = pod["containers"]
    index = [container["name"] for container in containers].index(kubeflow.CONTAINER)
    containers.insert(0, containers.pop(index))
    ports = containers[0].setdefault("ports", [])
    if not any(port.get("name") == kubeflow.PORT_NAME for port in ports):
        ports.append({"name": kubeflow.PORT_NAME, "containerPort": kubeflow.PORT})
    return index

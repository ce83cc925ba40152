"""A role's pod: its template, laid over what the job says of all its pods."""

from copy import deepcopy
from typing import Any

from gryvia.schema import names
from gryvia.schema.kinds import Json
from gryvia.schema.pod_fields import REQUIRED
from gryvia.schema.roles import Role

HOST_PORT_LABEL = "gryvia.io/host-port"
# Lists that add up, and the field by which a role's entry replaces the job's.
_KEYS = {
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
    "imagePullSecrets": "name",
    "tolerations": None,
}
_MOST_TERMS = 8
_WHOLE = ("readinessProbe",)


def role_template(common: Json, role: Role) -> Json:
    """`common` is the template that the job would have without roles."""
    common, own = deepcopy(common), role.template.to_json()
    (trainer,) = common["spec"].pop("containers")
    template: Json = _laid_over(common, own)
    pod = template["spec"]
    if "command" in pod["containers"][0]:
        trainer.pop("args", None)  # as in Kubernetes, where a command drops the image's arguments
    pod["containers"][0] = _laid_over(trainer, pod["containers"][0])
    for container in (*pod.get("initContainers", []), *pod["containers"]):
        container.setdefault("image", trainer["image"])
    if role.gpus:
        pod.setdefault("tolerations", []).append(dict(names.GPU_TOLERATION))
    if port := _lowest_host_port(pod):
        _keep_apart(template, {HOST_PORT_LABEL: str(port)})
    return template


def _laid_over(under: Any, over: Any, field: str = "") -> Any:
    if isinstance(under, dict) and isinstance(over, dict) and field not in _WHOLE:
        return under | {key: _laid_over(under.get(key), it, key) for key, it in over.items()}
    if under and field in _KEYS:
        key = _KEYS[field]
        replaced = [entry[key] for entry in over] if key else []
        return [entry for entry in under if entry.get(key) not in replaced] + over
    return over


def _lowest_host_port(pod: Json) -> int:
    field = "containerPort" if pod.get("hostNetwork") else "hostPort"
    ports = (port.get(field) for each in pod["containers"] for port in each.get("ports", []))
    return min(filter(None, ports), default=0)


def _keep_apart(template: Json, label: dict[str, str]) -> None:
    """kube-scheduler refuses a second pod on a node's port, so placement must know of it."""
    template["metadata"]["labels"] |= label
    apart = template["spec"].setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    term = {"topologyKey": names.HOST_NAME_LABEL, "labelSelector": {"matchLabels": label}}
    apart[REQUIRED] = [*apart.get(REQUIRED, []), term][:_MOST_TERMS]

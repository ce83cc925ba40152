"""A task as a GryviaAIJob."""

import re
import unicodedata
from string import Template

from gryvia.formats import workdir
from gryvia.formats.checks import parsed
from gryvia.formats.conversion import Conversion
from gryvia.formats.documents import Document
from gryvia.formats.konduktor import shell
from gryvia.formats.konduktor.task import Serving, Task
from gryvia.formats.problems import FieldPath, JobFileError, Problem, quoted
from gryvia.schema.job import GENERATED_SUFFIX, MAX_NAME, MAX_STATEFUL_NAME
from gryvia.schema.kinds import Json
from gryvia.schema.words import verbatim

_KUBERNETES = ("experimental", "config_overrides", "kubernetes")
_POD = (*_KUBERNETES, "pod_config")
_TIME_LIMITS = ("maxRunDurationSeconds", "max-run-duration-seconds")
_NAME_IN_SERVERS = "__KONDUKTOR_TASK_NAME__"
_MOUNTS_FOLDER = ".file-mounts"
_ORIGINS: dict[FieldPath, FieldPath] = {
    ("metadata", "name"): ("name",),
    ("spec", "image"): ("resources", "image_id"),
    ("spec", "imagePullPolicy"): ("resources", "image_pull_policy"),
    ("spec", "gpus"): ("resources", "accelerators"),
    ("spec", "gpuType"): ("resources", "accelerators"),
    ("spec", "gpuTypes"): ("resources", "accelerators"),
    ("spec", "distributed"): ("num_nodes",),
    ("spec", "distributed", "gpusPerNode"): ("resources", "accelerators"),
    ("spec", "retryLimit"): ("resources", "job_config", "max_restarts"),
    ("spec", "env"): ("envs",),
    ("spec", "args"): ("run",),
}


def convert(document: Document, *, is_pasted: bool = False) -> Conversion:
    document.value.setdefault("resources", {})  # so that the problem names what it lacks
    return _Converter(document, parsed(Task, document), is_pasted).conversion()


class _Converter:
    def __init__(self, document: Document, task: Task, is_pasted: bool) -> None:
        self._document, self._task, self._is_pasted = document, task, is_pasted
        self._kubernetes = task.experimental.config_overrides.kubernetes
        self._metadata: Json = {}
        self._spec: Json = {}
        self._result = Conversion({"metadata": self._metadata, "spec": self._spec}, dict(_ORIGINS))
        self._problems: list[Problem] = []

    def conversion(self) -> Conversion:
        self._add_name()
        self._add_resources()
        self._add_labels()
        if self._task.serving:
            self._add_serving(self._task.serving)
        envs = self._envs()
        scripts = [*self._add_files(envs), self._task.setup, self._task.run]
        if self._task.serving:
            name = self._metadata["generateName"].removesuffix("-")
            scripts[-1] = scripts[-1].replace(_NAME_IN_SERVERS, name)
        self._spec["command"] = list(shell.COMMAND)
        self._spec["args"] = [verbatim(script) for script in scripts if script]
        self._add_pod_config()
        self._add_variables(envs)
        if self._problems:
            raise JobFileError(self._problems)
        return self._result

    def _add_name(self) -> None:
        given = self._task.name
        longest = (MAX_STATEFUL_NAME if self._task.serving else MAX_NAME) - GENERATED_SUFFIX - 1
        unaccented = unicodedata.normalize("NFKD", given).encode("ascii", "ignore").decode()
        name = "-".join(re.findall("[a-z0-9]+", unaccented.lower()))
        name = (name if name[:1].isalpha() else f"task-{name}")[:longest].rstrip("-")
        if name != given:
            self._note(("name",), f'becomes "{name}", to suit Kubernetes')
        self._metadata["generateName"] = f"{name}-"

    def _add_resources(self) -> None:
        task, given, spec = self._task, self._task.resources, self._spec
        types, gpus = given.accelerators
        spec |= {"type": "training", "image": given.image_id.strip().removeprefix("docker:")}
        if given.image_pull_policy:
            spec["imagePullPolicy"] = given.image_pull_policy
        spec["gpus"] = gpus
        if gpus and types:
            spec |= {"gpuTypes": types} if types[1:] else {"gpuType": types[0]}
        spec["distributed"] = {"enabled": True, "nodes": task.num_nodes, "gpusPerNode": gpus}
        if not gpus:
            spec["distributed"]["backend"] = "gloo"
        for name, amount, unit in (("cpu", given.cpus, ""), ("memory", given.memory, "Gi")):
            if amount:
                for side in ("requests",) if amount.or_more else ("requests", "limits"):
                    amounts = spec.setdefault("resources", {}).setdefault(side, {})
                    amounts[name] = f"{amount.number.normalize():f}{unit}"
        if restarts := given.job_config.max_restarts:
            spec["retryLimit"] = restarts
        if given.job_config.completions not in (None, task.num_nodes):
            message = "each node runs the task once, so this must equal num_nodes; or use --sweep"
            self._refuse(("resources", "job_config", "completions"), message)
        if given.disk_size is not None:
            self._note(("resources", "disk_size"), "has no effect; a pod shares its node's disk")

    def _add_labels(self) -> None:
        places = {
            (*_POD, "metadata", "labels"): self._kubernetes.pod_config.metadata.labels,
            ("resources", "labels"): self._task.resources.labels,
        }
        for place, labels in places.items():
            for key, value in labels.items():
                self._add_label((*place, key), key, self._text((*place, key), value))

    def _add_label(self, path: FieldPath, key: str, value: str) -> None:
        if key in _TIME_LIMITS:
            if not re.fullmatch("[1-9][0-9]{0,6}", value):
                self._refuse(path, f"{quoted(value)} must be from 1 to 9999999 seconds")
            self._spec["timeout"] = f"{value}s"
            self._result.origins["spec", "timeout"] = path
            return
        self._metadata.setdefault("labels", {})[key] = value
        self._result.origins["metadata", "labels", key] = path

    def _add_serving(self, serving: Serving) -> None:
        spec, least, most = self._spec, serving.min_replicas, serving.max_replicas
        replicas = max(1, (most or 1) if least is None else least)
        if most and most < replicas:
            self._refuse(("serving", "max_replicas"), "is less than min_replicas; raise it")
        elif least == 0 or (most or 0) > replicas:
            message = f"Gryvia does not scale a job, so the number of replicas stays {replicas}"
            self._note(("serving",), message)
        if self._task.num_nodes > 1:
            self._refuse(("num_nodes",), "a replica runs on one node; use serving.min_replicas")
        spec |= {"type": "inference", "ports": [{"containerPort": serving.ports}]}
        spec["distributed"]["nodes"] = replicas
        self._result.origins["spec", "distributed"] = ("serving",)
        if serving.probe:
            spec["readinessProbe"] = {"httpGet": {"path": serving.probe, "port": serving.ports}}
        for field in ("timeout", "retryLimit"):
            if spec.pop(field, None):
                message = "has no effect: a server runs, and is restarted, until it is stopped"
                self._note(self._result.origins["spec", field], message)

    def _envs(self) -> dict[str, str]:
        envs = {}
        for name, value in self._task.envs.items():
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                self._refuse(("envs", name), "a variable's name has letters, digits and _")
            elif value is None:
                message = f"has no value; give one here, or run: gryvia launch --env {name}=VALUE"
                self._refuse(("envs", name), message)
            else:
                envs[name] = self._text(("envs", name), value)
        return envs

    def _add_variables(self, envs: dict[str, str]) -> None:
        task = self._task
        given = self._spec.get("env", [])
        own = [{"name": name, "value": verbatim(value)} for name, value in envs.items()]
        ours = shell.variables(task.resources.accelerators, are_replicas=bool(task.serving))
        taken = {str(variable.get("name")) for variable in given + own}
        for index, name in enumerate(envs, len(given)):
            self._result.origins["spec", "env", index] = ("envs", name)
        self._spec["env"] = given + own + [each for each in ours if each["name"] not in taken]
        for field, script in (("setup", task.setup), ("run", task.run)):
            used = set(re.findall(r"\$\{?(KONDUKTOR_\w+)", script))
            for name in sorted(used - taken - {each["name"] for each in ours}):
                self._note((field,), f"uses {name}, which Gryvia does not set")

    def _add_files(self, envs: dict[str, str]) -> list[str]:
        """Returns the scripts that put the `file_mounts` in place."""
        task, mounted, scripts = self._task, {}, []
        for index, (target, given) in enumerate(task.file_mounts.items()):
            source = Template(given).safe_substitute(envs) if isinstance(given, str) else None
            if source is None or "://" in source:
                message = (
                    "Gryvia reads no buckets; fetch it in setup, or mount a claim with --volume"
                )
                self._refuse(("file_mounts", target), message)
                continue
            mounted[place := f"{_MOUNTS_FOLDER}/{index}"] = source
            scripts.append(shell.copying(place, Template(target).safe_substitute(envs)))
        if not (task.workdir or mounted):
            return []
        path = ("workdir",) if task.workdir else ("file_mounts",)
        if self._is_pasted:
            self._refuse(path, "needs files from your machine; use gryvia launch there")
            return []
        folder = Template(task.workdir).safe_substitute(envs) if task.workdir else None
        try:
            archive = workdir.pack(folder, mounted)
        except workdir.WorkdirError as error:
            self._refuse(path, str(error))
            return []
        for message in (*archive.left_out, f"travels with the job: {archive}"):
            self._note(path, message)
        self._result.companions.append(archive.config_map(self._metadata["generateName"]))
        self._spec["workdirFrom"] = {"name": self._result.companions[-1]["metadata"]["name"]}
        return scripts

    def _add_pod_config(self) -> None:
        config = self._kubernetes.pod_config
        pod = config.spec.to_json()
        container: Json = next(iter(pod.pop("containers", [])), {})
        container.pop("name", None)  # it only says which container is meant
        for place, fields in ((("spec",), pod), (("spec", "containers", 0), container)):
            self._spec |= fields
            self._result.origins |= {("spec", name): (*_POD, *place, name) for name in fields}
        if config.metadata.annotations:
            self._spec["podAnnotations"] = config.metadata.annotations
            self._result.origins["spec", "podAnnotations"] = (*_POD, "metadata", "annotations")
        if self._kubernetes.provision_timeout is not None:
            message = "has no effect; the job waits until there is room"
            self._note((*_KUBERNETES, "provision_timeout"), message)

    def _text(self, path: FieldPath, value: object) -> str:
        """A number as it was written, and a boolean as Konduktor gives it."""
        if value is None or isinstance(value, dict | list):
            self._refuse(path, "must be text; put its value in quotes")
        return str(value if isinstance(value, bool) else self._document.spelling(path) or value)

    def _note(self, path: FieldPath, message: str) -> None:
        self._result.notices.append(self._document.problem(path, message))

    def _refuse(self, path: FieldPath, message: str) -> None:
        self._problems.append(self._document.problem(path, message))

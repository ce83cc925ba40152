"""The DDPJob of exalsius-operator: one torchrun on each pod of a gang."""

import base64
import re
from collections.abc import Iterator

from pydantic import Field

from gryvia.formats.checks import parsed, section
from gryvia.formats.conversion import Conversion, Format
from gryvia.formats.documents import Document
from gryvia.formats.problems import FieldPath, JobFileError, Problem
from gryvia.schema import kinds
from gryvia.schema.base import Bool, Input, Int, Path
from gryvia.schema.distributed import MAX_GPUS, MAX_NODES
from gryvia.schema.kinds import Json
from gryvia.schema.submission import companion
from gryvia.schema.words import verbatim

KEY_VARIABLE = "WANDB_API_KEY"
RETRIES = 3
"""The default of Volcano, on which the original runs its jobs."""

_KEY_PATH = ("spec", "wandbApiKey")
_NEEDS_SHELL = re.compile(r"--?[\w-]+ .*|.*\$[{(A-Z_].*|[|>&;]+", re.DOTALL)
_ORIGINS: dict[FieldPath, FieldPath] = {
    ("spec", "gpus"): ("spec", "nprocPerNode"),
    ("spec", "distributed"): ("spec", "parallelism"),
    ("spec", "colony"): ("spec", "targetColony"),
}


class Spec(Input):
    image: str
    script_path: Path
    args: list[str] = Field(default_factory=list)
    parallelism: Int = Field(1, ge=1, le=MAX_NODES)
    nproc_per_node: Int = Field(1, ge=0, le=MAX_GPUS)
    cpu_job: Bool = False
    gpu_types: list[str] = Field(default_factory=list)
    target_colony: str = ""
    wandb_api_key: str = Field("", max_length=4096, repr=False)


class DDPJob(Input):
    api_version: str
    kind: str
    metadata: Json
    spec: Spec


def convert(document: Document) -> Conversion:
    given = document.value.setdefault("spec", {})
    # YAML takes a key of digits for a number, and the advice to quote that would repeat it.
    if isinstance(section(document.value, "spec").get(_KEY_PATH[-1]), int | float):
        given[_KEY_PATH[-1]] = document.spelling(_KEY_PATH) or str(given[_KEY_PATH[-1]])
    source = parsed(DDPJob, document)
    if problems := list(_problems(document, source.spec)):
        raise JobFileError(problems)

    manifest = {"metadata": source.metadata, "spec": _job_spec(source.spec)}
    conversion = Conversion(manifest, _ORIGINS, notices=list(_notices(document, source.spec)))
    if key := source.spec.wandb_api_key.strip():
        name = str(source.metadata.get("name") or source.metadata.get("generateName"))
        data = {KEY_VARIABLE: base64.b64encode(key.encode()).decode()}
        secret = companion(kinds.SECRET, name, "wandb", data=data)
        reference = {"name": secret["metadata"]["name"], "key": KEY_VARIABLE}
        manifest["spec"]["env"] = [{"name": KEY_VARIABLE, "valueFrom": {"secretKeyRef": reference}}]
        conversion.companions.append(secret)
    return conversion


FORMAT = Format(kinds.DDP_JOB.name, kinds.DDP_JOB.api_version, convert, is_verbatim=True)


def _job_spec(spec: Spec) -> Json:
    processes = spec.nproc_per_node or 1
    gpus = 0 if spec.cpu_job else processes
    gang = {"enabled": True, "nodes": spec.parallelism, "gpusPerNode": gpus}
    job = {
        "type": "training",
        "image": spec.image,
        "imagePullPolicy": "Always",
        "gpus": gpus,
        "gpuTypes": spec.gpu_types if gpus else [],
        "distributed": gang | {"backend": "nccl" if gpus else "gloo"},
        # The size of the world, and each pod's place in it, reach torchrun as variables.
        "command": ["torchrun", f"--nproc_per_node={processes}", _word(spec.script_path)],
        "args": [_word(word) for word in spec.args],
        "succeedsWhen": "rank0",
        "retryLimit": RETRIES,
        "colony": spec.target_colony or None,
    }
    return {field: value for field, value in job.items() if value not in ([], None)}


def _word(text: str) -> str:
    """torchrun fills in `$local_rank` and halves `$$`, after Kubernetes has had its turn."""
    is_rewritten = "$$" in text or "local_rank" in text
    return verbatim(text.replace("$", "$$") if is_rewritten else text)


def _problems(document: Document, spec: Spec) -> Iterator[Problem]:
    if spec.target_colony and spec.wandb_api_key.strip():
        yield document.problem(
            _KEY_PATH,
            "does not travel to a colony. Remove it, keep the key in a Secret there, and name that"
            " in the env of the job that `gryvia convert` prints",
        )
    if spec.script_path.startswith("-"):
        message = "must be a script's path, and torchrun would take this for an option"
        yield document.problem(("spec", "scriptPath"), message)


def _notices(document: Document, spec: Spec) -> Iterator[Problem]:
    if spec.cpu_job and spec.gpu_types:
        yield document.problem(("spec", "gpuTypes"), "has no effect, because cpuJob is true")
    words: dict[FieldPath, str] = {("spec", "args", i): word for i, word in enumerate(spec.args)}
    unsplit = [path for path, word in words.items() if _NEEDS_SHELL.fullmatch(word)]
    for path in [("spec", "scriptPath")] * (" " in spec.script_path) + unsplit:
        yield document.problem(path, "is passed on as one word; no shell splits or expands it")

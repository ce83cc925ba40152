"""Makes a new job of a stored one, on the same volume and checkpoints."""

import re
from collections.abc import Collection
from itertools import count

from gryvia.formats.documents import Document
from gryvia.formats.jobs import JobFile, read_documents
from gryvia.formats.parameters.placeholders import Blanks
from gryvia.formats.parameters.values import Values, assigned, is_path, stray
from gryvia.formats.problems import FieldPath, JobFileError, Problem
from gryvia.schema import copies, names
from gryvia.schema.flow import MAX_ANCESTORS, SweepMember, variable_of
from gryvia.schema.job import MAX_NAME, MAX_STATEFUL_NAME, AIJob
from gryvia.schema.kinds import AI_JOB, Json

_ONLY_THE_OLD_JOBS = (
    names.CANCEL_ANNOTATION,
    names.PAUSE_STALL_ANNOTATION,
    copies.ANNOTATION_PREFIX,
)
_OF_A_NEW_CLAIM = ("storage", "storageRequest", "storageAccessMode")


def rerun_name(job: AIJob, taken: Collection[str]) -> str:
    """As in `train-rerun-1`, whose own rerun is `train-rerun-2`."""
    match = re.fullmatch(r"(.+)-rerun-([0-9]{1,6})", job.name)
    base, first = (match[1], int(match[2]) + 1) if match else (job.name, 1)
    longest = MAX_STATEFUL_NAME if job.spec.is_stateful else MAX_NAME
    suffixes = (f"-rerun-{number}" for number in count(first))
    candidates = (base[: longest - len(it)].rstrip("-") + it for it in suffixes)
    return next(name for name in candidates if name not in taken)


def rerun_of(job: AIJob, name: str, values: Values) -> JobFile:
    manifest = _copy(job, name)
    blanks = Blanks.of(manifest)
    if job.spec.sweep:
        _keep_variables(job.spec.sweep, manifest, blanks)
    if unused := [key for key in values if not (key in blanks.names or is_path(key))]:
        raise JobFileError(Problem(job.name, None, it, stray(it, blanks.names)) for it in unused)
    fills = bool(blanks.earlier or blanks.names.keys() & values.keys())
    result = read_documents([assigned(Document(job.name, manifest), values, blanks, fills=fills)])
    new = result.jobs[0].spec
    if new.storage_claim and new.storage_claim == job.data_claim:
        _check_volume_fits(job, result)
    return result


def _copy(job: AIJob, name: str) -> Json:
    labels = {key: it for key, it in job.metadata.labels.items() if key != names.SWEEP_LABEL}
    annotations = {
        k: v for k, v in job.metadata.annotations.items() if not k.startswith(_ONLY_THE_OLD_JOBS)
    }
    annotations[names.RERUN_ANNOTATION] = job.name
    spec = job.spec.to_json()
    for field in ("suspend", "sweep", "after"):
        spec.pop(field, None)
    if job.awaited:
        spec["after"] = job.awaited
    twin = job.status.colony
    if job.status.attempts or (twin and twin.attempt):  # else it has no volume and no checkpoint
        own = names.checkpoint_folder(job.name, (twin and twin.uid) or job.uid)
        spec["resumeFrom"] = [own, *job.spec.resume_from][:MAX_ANCESTORS]
        if job.data_claim:
            spec["storageClaim"] = job.data_claim
    place = {"name": name, "namespace": job.namespace}
    return AI_JOB.manifest(place | {"labels": labels, "annotations": annotations}, spec=spec)


def _keep_variables(member: SweepMember, manifest: Json, blanks: Blanks) -> None:
    """The rerun is no part of the sweep, so the sweep's variables become its own."""
    env = manifest["spec"].setdefault("env", [])
    own = {variable["name"] for variable in env}
    values = {key: it for key, it in member.named_values.items() if variable_of(key) not in own}
    # A variable can refer only to earlier ones. Where none does, the others keep their numbers.
    first = 0 if "$(GRYVIA_SWEEP_" in str(env) else len(env)
    env[first:first] = [{"name": variable_of(key)} for key in values]

    def moved(path: FieldPath) -> FieldPath:
        is_later = path[:2] == ("spec", "env") and int(path[2]) >= first
        return (*path[:2], int(path[2]) + len(values), *path[3:]) if is_later else path

    blanks.texts = {moved(path): text for path, text in blanks.texts.items()}
    for index, key in enumerate(values, first):
        blanks.texts["spec", "env", index, "value"] = f"{{{{ .{key} }}}}"
    blanks.earlier |= values


def _check_volume_fits(old: AIJob, result: JobFile) -> None:
    before, after = old.spec.to_json(), result.jobs[0].spec.to_json()
    fresh = "For a new, empty volume, add --set storageClaim="
    for field in _OF_A_NEW_CLAIM:
        if before.get(field) != after.get(field):
            message = f"the volume {old.data_claim} exists, so this cannot change. {fresh}"
            raise JobFileError([Problem(old.name, None, f"spec.{field}", message)])
    if old.spec.access_mode == "ReadWriteOnce" and result.jobs[0].spec.pods > old.spec.pods:
        message = f"{old.data_claim} is ReadWriteOnce, so only the pods of one node can mount it."
        result.notices.append(Problem(old.name, None, "", f"{message} {fresh}"))

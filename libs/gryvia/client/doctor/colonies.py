"""Whether the colonies that this namespace uses are in reach."""

from collections.abc import Iterator

from gryvia.client import jobs
from gryvia.client.doctor.findings import Patient, Result, listed, ok, warning
from gryvia.client.errors import ConfigError, ForbiddenError
from gryvia.schema.colony import Colony, ColonyPhase
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Wait
from gryvia.schema.kinds import AI_JOB, COLONY

_GUIDE = "docs/operators/colonies.md"


def check(patient: Patient) -> Iterator[Result]:
    """It says nothing where there are no colonies. Jobs tell those who may not read them."""
    try:
        stored = patient.link.api.items(COLONY)
    except (ConfigError, ForbiddenError):  # the first is for the check of the CRDs to tell
        stored = []
    colonies = jobs.parse_all(Colony, stored, patient.link.notify)
    yield from (_examine(patient, colony) for colony in colonies)
    yield from _stranded_jobs(patient)


def _examine(patient: Patient, colony: Colony) -> Result:
    if not (status := colony.status):
        message = f"Nothing has looked at the colony {colony.name}; colonies may be switched off."
        return warning(message, f"Switch them on: {_GUIDE}")
    if status.phase is ColonyPhase.UNREACHABLE:
        fix = (
            f"See that {status.server} is up, and that the ai-operator's network policy allows it."
        )
        return warning(f"{status.message} That is since {status.since:%Y-%m-%d %H:%M} UTC.", fix)
    if status.phase is ColonyPhase.MISCONFIGURED:
        return warning(status.message, f"Store its kubeconfig anew: {_GUIDE}")
    if closed := status.closed_namespaces:
        message = f"The colony {colony.name} lacks {listed(closed)}, or gives no rights there."
        return warning(message, f"Make each namespace there, and bind the role in it: {_GUIDE}")
    may = "may" if patient.namespace in colony.spec.namespaces else "may not"
    return ok(f"The colony {colony.name} is in reach, and {patient.namespace} {may} use it.")


def _stranded_jobs(patient: Patient) -> Iterator[Result]:
    try:
        stored = patient.link.api.items(AI_JOB, patient.namespace)
    except (ConfigError, ForbiddenError):  # which other checks tell of
        return
    by_colony: dict[str | None, list[AIJob]] = {}
    for job in jobs.parse_all(
        AIJob, [it for it in stored if "colony" in it["spec"]], lambda _: None
    ):
        status = job.status
        is_cut_off = status.wait is Wait.AWAITING_COLONY or (
            status.colony and status.colony.problem
        )
        if is_cut_off and (job.is_deleting or not status.phase.is_final):
            by_colony.setdefault(job.spec.colony, []).append(job)
    for name, own in by_colony.items():
        message = f"The colony {name} holds up {listed(job.name for job in own)}."
        fix = f"Ask an administrator to run: kubectl get gryviacolony {name} -o wide"
        yield warning(f"{message} {own[0].status.message}", fix)

"""Breaks two invariants on purpose, in the real cluster, to show that the checker would notice."""

from datetime import UTC, datetime

from chaos.checker.verdicts import Verdict
from chaos.load.jobs import FOR_EVER, Order, Script, job
from chaos.load.teams import SAFE_NODE, TEAMS
from chaos.rig.assembly import Rig
from chaos.rig.waiting import until
from gryvia.schema import kinds, names

PLANTED = "planted"
_TEAM = TEAMS[0].name
# By what is planted: the invariant that it breaks, and words that the violation must have.
_EXPECTED = {
    "a double charge": (6, PLANTED),
    "an attempt on a full node": (1, PLANTED),
    "pods on a full node": (1, f"{SAFE_NODE} ran pods"),
}


async def plant(rig: Rig) -> None:
    await _charge_twice(rig)
    gpus = int(rig.witness.stored["Node"][SAFE_NODE]["status"]["capacity"][names.GPU_RESOURCE])
    await _place_twice(rig, gpus)
    await _run_twice(rig, gpus)


def found(verdicts: list[Verdict]) -> dict[str, bool]:
    violations = {verdict.number: verdict.violations for verdict in verdicts}
    return {
        plant: any(words in violation for violation in violations[number])
        for plant, (number, words) in _EXPECTED.items()
    }


async def _charge_twice(rig: Rig) -> None:
    records = rig.witness.stored[kinds.USAGE_RECORD.name]
    dearest = max(records.values(), key=lambda record: record["spec"]["gpuHours"])
    metadata = {"namespace": dearest["metadata"]["namespace"], "name": PLANTED}
    copy = kinds.USAGE_RECORD.manifest(metadata, spec=dearest["spec"])
    await rig.kube.create(kinds.USAGE_RECORD, copy)
    await until(lambda: PLANTED in records, "the second record")


async def _place_twice(rig: Rig, gpus: int) -> None:
    """Stores what a faulty scheduler would: two ranks on a node that has room for one."""
    await rig.users.submit(Order(job(_TEAM, PLANTED, Script(1), pods=2, gpus=gpus, suspend=True)))
    await until(lambda: rig.witness.status(PLANTED).get("phase") == "Suspended", "a job to forge")
    attempt = {"number": 1, "team": _TEAM, "nodes": [SAFE_NODE] * 2, "gpus": 2 * gpus}
    status = {"attempts": [attempt | {"scheduledAt": f"{datetime.now(UTC):%FT%TZ}"}]}
    await rig.kube.patch(kinds.AI_JOB, _TEAM, PLANTED, {"status": status}, subresource="status")
    await until(lambda: rig.witness.status(PLANTED).get("attempts"), "the forged attempt")


async def _run_twice(rig: Rig, gpus: int) -> None:
    """Binds the pods itself, since kube-scheduler would refuse the second."""
    limits = {"limits": {names.GPU_RESOURCE: gpus}}
    main = {"name": "main", "image": "scripted", "args": Script(FOR_EVER).args, "resources": limits}
    for number in range(2):
        metadata = {"namespace": _TEAM, "name": f"{PLANTED}-{number}"}
        pod = kinds.POD.manifest(metadata, spec={"nodeName": SAFE_NODE, "containers": [main]})
        await rig.kube.create(kinds.POD, pod)
    machine = rig.machines[SAFE_NODE]
    await until(lambda: sum(not pod.job for pod in machine.running) == 2, "both pods to run")

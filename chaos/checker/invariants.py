"""All the checks, in the order of the invariants."""

from chaos.checker import charges, delivery, finality, gangs, outages, preemption, room, submits
from chaos.checker.evidence import Evidence
from chaos.checker.verdicts import Verdict

_CHECKS = (room, gangs, finality, submits, preemption, charges, delivery, outages)


def verify(evidence: Evidence) -> list[Verdict]:
    return [module.check(evidence) for module in _CHECKS]

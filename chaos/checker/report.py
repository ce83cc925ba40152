"""Prints which faults took effect, what each check examined, and what it found."""

import textwrap
from collections import Counter

from chaos.checker.evidence import Evidence
from chaos.checker.invariants import verify

_MOST_SHOWN = 10


def show(evidence: Evidence) -> bool:
    """Whether every invariant held, under every kind of fault that was tried."""
    settings, faults = evidence.settings, evidence.actions["fault"]
    tried = Counter(f"{fault['target']} {fault['kind']}" for fault in faults)
    proved = Counter(f"{fault['target']} {fault['kind']}" for fault in faults if fault["proof"])
    print(
        f"\nSeed {settings['seed']}: {len(evidence.jobs)} jobs, {len(evidence.attempts)} attempts"
        f" and {len(evidence.pods)} pods in {evidence.ended - settings['at']:.0f} s."
        f" Of {tried.total()} faults, {proved.total()} took effect.\n"
    )
    for kind in sorted(tried):
        print(f"{proved[kind]:4} of {tried[kind]:<3} {kind}")

    verdicts = verify(evidence)
    for verdict in verdicts:
        result = "VIOLATED" if verdict.violations else "holds" if +verdict.examined else "UNTRIED"
        cases = ", ".join(f"{count} {case}" for case, count in verdict.examined.items())
        print(f"\n{verdict.number}. {verdict.claim}: {result}")
        print(textwrap.indent(textwrap.fill(f"Examined: {cases or 'nothing'}", 96), "   "))
        for violation in verdict.violations[:_MOST_SHOWN]:
            print(f"   ! {violation}")
        if (more := len(verdict.violations) - _MOST_SHOWN) > 0:
            print(f"   ! and {more} more")
    print()
    for kind in (idle := sorted(tried.keys() - proved.keys())):
        print(f"Never took effect: {kind}")
    return not idle and all(+it.examined and not it.violations for it in verdicts)

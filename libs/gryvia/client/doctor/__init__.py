"""Finds what keeps Gryvia from working, and says how to mend it. It changes nothing.

The checks are independent, and each sees what the user's own rights allow.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gryvia.access.installation import Installation
from gryvia.client.doctor import (
    colonies,
    crds,
    hardware,
    installation,
    kueue,
    pools,
    rights,
    services,
)
from gryvia.client.doctor.findings import Finding, Patient, Report, Result, Verdict, unchecked
from gryvia.client.errors import ConfigError, ForbiddenError, GryviaError
from gryvia.client.link import Link

__all__ = ["Finding", "Report", "Verdict", "examine"]


class _Check(NamedTuple):
    name: str
    look: Callable[[Patient], Iterator[Result]]
    reads: str
    """For the user who may not."""
    needs_installation: bool = False

    def run(self, patient: Patient) -> Iterator[Result]:
        if self.needs_installation and not patient.is_installed:
            yield unchecked("Only the installation could say where to look.")
            return
        try:
            yield from self.look(patient)
        except ForbiddenError:
            yield unchecked(f"You may not read {self.reads}.")
        except GryviaError as error:
            yield unchecked(f"Could not read {self.reads}: {error}")


_CHECKS = (
    _Check("installation", installation.check_version, "the installation"),
    _Check("namespace", installation.check_served, "the namespace", needs_installation=True),
    _Check("crds", crds.check, "CustomResourceDefinitions"),
    _Check("policies", installation.check_policies, "admission policies"),
    _Check("your-rights", rights.check_own, "your own rights"),
    _Check("service-rights", rights.check_services, "others' rights", needs_installation=True),
    _Check("services", services.check_leaders, "the services' leases", needs_installation=True),
    _Check("pods", services.check_pods, "the services' pods", needs_installation=True),
    _Check("bus", services.check_bus, "this namespace's jobs"),
    _Check("nodes", hardware.check_nodes, "nodes"),
    _Check("prices", hardware.check_prices, "nodes and prices"),
    _Check("storage", hardware.check_storage, "StorageClasses"),
    _Check("colonies", colonies.check, "colonies"),
    _Check("pools", pools.check, "the pools' nodes"),
    _Check("kueue", kueue.check, "Kueue's LocalQueues"),
)


def examine(link: Link, namespace: str) -> Report:
    # Every user may read this, so it raises only if the cluster is down or does not know them.
    list(link.api.lines("/api", {}))
    found = None
    with suppress(ConfigError):  # which the first check tells of
        found = link.installation()
    patient = Patient(link, namespace, found or Installation(), is_installed=found is not None)
    findings = [
        Finding(check=check.name, **result._asdict())
        for check in _CHECKS
        for result in check.run(patient)
    ]
    return Report(namespace=namespace, findings=findings)

"""What a check is given, and what it says."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from gryvia.access.installation import Installation
from gryvia.client.link import Link
from gryvia.schema.base import Record

CHART = "deploy/helm/gryvia"
MOST_NAMED = 8


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """Jobs run, but something is lacking that some will want."""
    PROBLEM = "problem"
    UNCHECKED = "unchecked"
    """It could not be seen, which says nothing of whether it is well."""


class Finding(Record):
    check: str
    verdict: Verdict
    message: str
    fix: str | None = None


class Report(Record):
    namespace: str
    findings: list[Finding]

    def count(self, verdict: Verdict) -> int:
        return sum(finding.verdict is verdict for finding in self.findings)


class Result(NamedTuple):
    """A finding, less the name of its check."""

    verdict: Verdict
    message: str
    fix: str | None = None


def ok(message: str) -> Result:
    return Result(Verdict.OK, message)


def warning(message: str, fix: str) -> Result:
    return Result(Verdict.WARNING, message, fix)


def problem(message: str, fix: str) -> Result:
    return Result(Verdict.PROBLEM, message, fix)


def unchecked(message: str) -> Result:
    return Result(Verdict.UNCHECKED, message)


@dataclass(frozen=True)
class Patient:
    link: Link
    namespace: str
    installation: Installation
    is_installed: bool
    """If not, `installation` has only the defaults."""

    def how_to_reinstall(self, *values: str) -> str:
        """The command that puts back whatever was installed, with these values of the chart."""
        if self.link.is_local:
            return "Run: gryvia local up"
        if not self.is_installed:
            return (
                "Choose another cluster with --context, or install the chart:"
                " docs/operators/install.md"
            )
        namespace = self.installation.system_namespace
        command = ["helm", "upgrade", "gryvia", CHART, "-n", namespace, "--reuse-values"]
        command += [f"--set={value}" for value in values]
        return f"Run: {shlex.join(command)}  # if Helm finds a conflict, add --force-conflicts"

    def how_to_revive(self, component: str) -> str:
        if self.link.is_local:
            return f"Run: gryvia local start {component}"
        pods = f"-n {self.installation.system_namespace} -l app.kubernetes.io/component={component}"
        return f"See why with: kubectl describe pods {pods}  # and with kubectl logs"


def listed(names: Iterable[str]) -> str:
    found = list(names)
    rest = f" and {len(found) - MOST_NAMED} more" if len(found) > MOST_NAMED else ""
    return ", ".join(found[:MOST_NAMED]) + rest

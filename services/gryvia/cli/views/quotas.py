"""Teams' use against their guarantees and caps, and their standing in fair share."""

from collections.abc import Sequence
from datetime import datetime

from gryvia.cli.views.table import Cell, Coloured, fields, table
from gryvia.scheduling.fair_share import usage_at
from gryvia.scheduling.holdings import guaranteed_in_all
from gryvia.schema.quota import Quota, QuotaStatus, Teams
from gryvia.schema.team import Team, TypeLimit
from gryvia.schema.words import count
from gryvia.wording import words

UNLIMITED = "unlimited"
_GPU_HEADERS = (">USED-GPUS", ">MAX-GPUS", ">GUARANTEED", ">BORROWED")


class QuotaView:
    """`everyone` are the quotas that standings are worked out among, if they may be read."""

    def __init__(self, shown: Sequence[Quota], everyone: Sequence[Quota], now: datetime) -> None:
        teams = Teams(everyone or shown)
        self._shown = [(quota, teams.under(quota), _status(quota)) for quota in shown]
        self._weights = {team.name: team.weight for team in teams} if everyone else {}
        self._usage = {
            quota.spec.team: usage_at(stated, now)
            for quota in everyone
            if (stated := _status(quota).fair_share) and quota.spec.team in self._weights
        }

    def overview(self) -> list[str]:
        headers = [*_GPU_HEADERS, ">RUNNING", ">WAITING", ">RECENT-USE", ">FAIR-SHARE"]
        rows = [self._row(*each) for each in self._shown]
        lines = table(["TEAM", *headers, "NAMESPACES"], rows)
        by_type = [row for _, team, status in self._shown for row in _type_rows(team, status)]
        if any(team.per_type for _, team, _ in self._shown) or (by_type and len(rows) == 1):
            lines += ["", *table(["TEAM", "GPU-TYPE", *_GPU_HEADERS], by_type)]
        return lines

    def details(self) -> list[str]:
        return [line for each in self._shown for line in ("", *_details(*each))]

    def warnings(self) -> list[str]:
        """Each once, with the quotas that it is about."""
        about: dict[str, list[str]] = {}
        for quota, _, status in self._shown:
            for warning in status.warnings:
                about.setdefault(warning, []).append(quota.name)
        return [f"{words.named('quota', names)}: {warning}" for warning, names in about.items()]

    def _row(self, quota: Quota, team: Team, status: QuotaStatus) -> list[Cell]:
        return [
            team.name,
            *_gpus(status.used_gpus, team.max_gpus, guaranteed_in_all(team), status.borrowed_gpus),
            _out_of(status.running_jobs, team.max_running_jobs),
            _out_of(status.waiting_jobs, team.max_queued_jobs),
            _part(self._usage, team.name),
            _part(self._weights, team.name),
            words.some(quota.spec.namespaces),
        ]


def _status(quota: Quota) -> QuotaStatus:
    return quota.status or QuotaStatus.model_validate({})


def _type_rows(team: Team, status: QuotaStatus) -> list[list[Cell]]:
    limits = {limit.gpu_type: limit for limit in reversed(team.per_type)}
    return [
        [
            team.name,
            use.gpu_type,
            *_gpus(use.used_gpus, limit.max_gpus, limit.guaranteed, use.borrowed_gpus, None),
        ]
        for use in status.per_type
        for limit in [limits.get(use.gpu_type) or TypeLimit(use.gpu_type)]
    ]


def _gpus(
    used: float, cap: int | None, guarantee: int | None, borrowed: float, no_cap: Cell = UNLIMITED
) -> list[Cell]:
    is_over = cap is not None and used > cap
    return [
        Coloured(str(used), "red" if is_over else None),
        no_cap if cap is None else cap,
        guarantee,
        str(borrowed),
    ]


def _details(quota: Quota, team: Team, status: QuotaStatus) -> list[str]:
    per_job, unmanaged = team.max_gpus_per_job, status.unmanaged_gpus
    return fields(
        [
            ("Quota", quota.name),
            ("GPUs per job", UNLIMITED if per_job is None else per_job),
            ("GPU types", ", ".join(team.allowed_types) or "any"),
            ("Other pods", f"hold {count(unmanaged, 'GPU')} of those used" if unmanaged else None),
            ("Weight", f"{team.weight:g}"),
            ("Priority", team.priority),
        ]
    )


def _out_of(number: int, limit: int | None) -> str:
    return str(number) if limit is None else f"{number}/{limit}"


def _part(amounts: dict[str, float], team: str) -> str | None:
    total = sum(amounts.values())
    return f"{amounts[team] / total:.0%}" if total and team in amounts else None

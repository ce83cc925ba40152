"""Each team's GPUs against its guarantee and its cap."""

from collections.abc import Sequence
from typing import NamedTuple

from gryvia.scheduling.holdings import guaranteed_in_all
from gryvia.schema.quota import Quota, QuotaStatus, Teams
from gryvia.schema.team import Team


class Gauge(NamedTuple):
    gpu_type: str | None
    """None for all of them together."""
    used: float
    borrowed: float
    guaranteed: int
    cap: int | None


class Standing(NamedTuple):
    team: Team
    status: QuotaStatus
    gauges: list[Gauge]


def standings(quotas: Sequence[Quota]) -> list[Standing]:
    teams = Teams(quotas)
    found = [_standing(teams.under(quota), quota.status) for quota in quotas]
    return sorted(found, key=lambda each: each.team.name)


def scale(shown: Sequence[Standing]) -> float:
    """One for all gauges, so that teams compare."""
    gauges = (gauge for each in shown for gauge in each.gauges)
    return max((max(it.used, it.guaranteed, it.cap or 0) for it in gauges), default=0) or 1


def _standing(team: Team, status: QuotaStatus | None) -> Standing:
    status = status or QuotaStatus.model_validate({})
    uses = {use.gpu_type: use for use in status.per_type}
    gauges = [
        Gauge(None, status.used_gpus, status.borrowed_gpus, guaranteed_in_all(team), team.max_gpus)
    ]
    for limit in team.per_type:
        use = uses.get(limit.gpu_type)
        used, borrowed = (use.used_gpus, use.borrowed_gpus) if use else (0, 0)
        gauges.append(Gauge(limit.gpu_type, used, borrowed, limit.guaranteed or 0, limit.max_gpus))
    return Standing(team, status, gauges)

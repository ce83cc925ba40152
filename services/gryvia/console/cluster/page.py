"""The cluster's page. Each part shows what the viewer may see, or else the right that it needs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple, TypeVar

from aiohttp import web

from gryvia.accounting.budget_books import is_in
from gryvia.accounting.usage import counted
from gryvia.client import ForbiddenError, Queue, jobs
from gryvia.client.budgets import BudgetReport
from gryvia.client.nodes import HOLDS_ROOM
from gryvia.console import live, places, problems
from gryvia.console.charts import TimeAxis
from gryvia.console.cluster import gpu_map, teams
from gryvia.console.cluster.gpu_map import Tile
from gryvia.console.cluster.spend import Chart, running_total
from gryvia.console.jobs.index import JOBS
from gryvia.console.mirror import Source
from gryvia.console.rendering import Page
from gryvia.console.shelf import Shelf, shelf_of
from gryvia.console.viewer import Act
from gryvia.schema.budget import Scope, Use
from gryvia.schema.cost import UsageRecord
from gryvia.schema.kinds import BUDGET, NODE, POD, QUOTA, USAGE_RECORD, Json
from gryvia.schema.pod import Pod
from gryvia.schema.quota import Quota, Teams

T = TypeVar("T")

MOST_QUEUED = 12
COLOURS = 8
WITHOUT_BUDGET = timedelta(days=30)


def _slim(node: Json) -> Json:
    status = node.get("status", {}) | {"images": []}
    return node | {"metadata": node["metadata"] | {"managedFields": []}, "status": status}


NODES = Source(NODE, _slim)
PODS = Source(POD, Pod.parse, HOLDS_ROOM)
RECORDS = Source(USAGE_RECORD, partial(jobs.parse, UsageRecord))

routes = web.RouteTableDef()


class Denied(NamedTuple):
    refusal: str


@routes.get("/cluster")
async def cluster(request: web.Request) -> web.StreamResponse:
    shelf, namespace = shelf_of(request), places.one(request)
    return await live.serve(request, lambda: _Reader(shelf, namespace).page(), every=3)


def _unless_denied(read: Callable[[], T]) -> T | Denied:
    try:
        return read()
    except ForbiddenError as error:
        return Denied(problems.sentence(str(error)))


class _Reader:
    def __init__(self, shelf: Shelf, namespace: str) -> None:
        self._shelf, self._viewer, self._namespace = shelf, shelf.viewer, namespace
        self._client = shelf.viewer.client(namespace)

    def page(self) -> Page:
        quotas = _unless_denied(self._quotas)
        known = [] if isinstance(quotas, Denied) else quotas
        standings, tiles = teams.standings(known), _unless_denied(lambda: self._tiles(known))
        pools: dict[str, list[Tile]] = defaultdict(list)
        for tile in [] if isinstance(tiles, Denied) else tiles:
            pools[tile.gpu_type or "Unlabelled"].append(tile)
        totals = gpu_map.totals(tile for pool in pools.values() for tile in pool)
        # Teams with a quota come first, so that their colours stay as others come and go.
        names = dict.fromkeys(
            [*(it.team.name for it in standings), *(team for _, team in totals if team)]
        )
        budgets = _unless_denied(lambda: self._budgets(known))
        has_budgets = budgets and not isinstance(budgets, Denied)
        return Page(
            "cluster/page.html",
            now=self._viewer.api.now(),
            tiles=tiles,
            pools=[(name, pool, gpu_map.totals(pool)) for name, pool in sorted(pools.items())],
            totals=totals,
            colours={name: f"team-{index % COLOURS}" for index, name in enumerate(names)},
            pods_scope=self._scope(PODS),
            queue=_unless_denied(self._queue),
            most_queued=MOST_QUEUED,
            jobs_scope=self._scope(JOBS),
            standings=quotas if isinstance(quotas, Denied) else standings,
            scale=teams.scale(standings),
            budgets=budgets,
            spend=None if has_budgets else _unless_denied(self._spend),
            records_scope=self._scope(RECORDS),
        )

    def _scope(self, source: Source[T]) -> str | None:
        """All namespaces, for a viewer who may see them."""
        return None if self._shelf.may_follow(source, None) else self._namespace

    def _visible(self, source: Source[T]) -> list[T]:
        scope = self._scope(source)
        return self._shelf.items(source, scope) if self._shelf.may_follow(source, scope) else []

    def _quotas(self) -> list[Quota]:
        self._viewer.require(Act("list", QUOTA))
        return self._client.quotas()

    def _tiles(self, quotas: Sequence[Quota]) -> list[Tile]:
        nodes, known = self._shelf.items(NODES, None), Teams(quotas)
        waiting = (entry.job() for entry in self._visible(JOBS) if entry.has_room_kept)
        return gpu_map.tiles(
            nodes,
            self._visible(PODS),
            filter(None, waiting),
            lambda namespace: known.of(namespace).name,
            self._viewer.api.now(),
            sees_all=self._scope(PODS) is None,
        )

    def _queue(self) -> Queue:
        scope = self._scope(JOBS)
        waiting = [entry for entry in self._shelf.items(JOBS, scope) if entry.state == "Waiting"]

        def ask() -> Queue:
            return self._shelf.outlooks.queue_among(filter(None, (it.job() for it in waiting)))

        return self._shelf.recent(("queue", scope), ask, 2)

    def _budgets(self, quotas: Sequence[Quota]) -> list[tuple[BudgetReport, list[Chart]]]:
        self._viewer.require(Act("list", BUDGET), Act("list", QUOTA))
        return [(report, self._charts(report, quotas)) for report in self._client.budgets()]

    def _charts(self, report: BudgetReport, quotas: Sequence[Quota]) -> list[Chart]:
        """One for each of the budget's limits."""
        status, scope, now = report.status, report.scope, self._viewer.api.now()
        if not (status.period_start and status.period_end):
            return []
        times, homes = TimeAxis(status.period_start, status.period_end), self._homes(scope, quotas)

        def ask() -> list[list[float]]:
            found = counted(it for home in homes for it in self._shelf.items(RECORDS, home))
            own = [it for it in found if is_in(scope, it.spec.tenant, it.origin)]
            until = min(now, times.end)
            return [
                running_total(own, use, times.start, until) if homes else [] for use in status.use
            ]

        state = homes, scope, times, [use.unit for use in status.use]
        totals = self._shelf.recent(("budget", report.home, report.name), ask, 15, state)
        return [
            Chart(times, now, line, use.spent, use.unit, use.allowed, forecast)
            for use, line, forecast in zip(status.use, totals, report.forecasts, strict=True)
        ]

    def _homes(self, scope: Scope, quotas: Sequence[Quota]) -> Sequence[str | None]:
        """Where a budget's records are. Empty unless the viewer may read all of them."""
        if self._scope(RECORDS) is None:
            return [None]
        own = [it for it in quotas if scope.type == "team" and it.spec.team == scope.name]
        homes = sorted({name for quota in own for name in quota.spec.namespaces}) or [scope.name]
        return homes if all(self._shelf.may_follow(RECORDS, home) for home in homes) else []

    def _spend(self) -> Chart | None:
        """For want of a budget. In hours where nothing has a price in USD."""
        scope = self._scope(RECORDS)
        records = self._shelf.items(RECORDS, scope)

        def ask() -> Chart | None:
            found, now = counted(records), self._viewer.api.now() + timedelta(seconds=1)
            first = min((record.spec.start for record in found), default=now)
            times = TimeAxis(max(first, now - WITHOUT_BUDGET), now)
            for limit in ("costUSD", "gpuHours"):
                use = Use.model_validate({"limit": limit, "allowed": 0})
                if any(line := running_total(found, use, times.start, now)):
                    return Chart(times, now, line, round(Decimal(line[-1]), 6), use.unit)
            return None

        return self._shelf.recent(("spend", scope), ask, 15, bool(records))

"""The seam. The scheduler consults it around each pass, and the controller around each decision.

Like a placement, an order is stored with the job's resourceVersion as a precondition, and counts
against its pool and its team for as long as that version is the latest.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta

from gryvia.ai_operator.lifecycle.draft import Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.pools import asks, keeping
from gryvia.ai_operator.pools.answers import GKE_REQUEST_LABEL
from gryvia.ai_operator.pools.keeping import Claim, Member
from gryvia.ai_operator.pools.objects import Objects
from gryvia.ai_operator.pools.orders import Ask, Ordering, Pace
from gryvia.ai_operator.scheduler import Scheduler
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import Kube
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.pools import Kept
from gryvia.schema.names import GPU_RESOURCE
from gryvia.schema.provisioning import Provisioning, Supply
from gryvia.schema.summary import JobSummary

LONGEST_RETRY = 30
"""As a multiple of the first."""
REVOKED_FOR = timedelta(minutes=30)
"""How long a node that was to be taken back gets no job, if it stays after all."""


class Pools:
    def __init__(
        self,
        kube: Kube,
        jobs: Cache[Stored],
        scheduler: Scheduler,
        settings: OperatorSettings,
        wake: Callable[[str], None],
    ) -> None:
        self._jobs, self._scheduler, self._wake = jobs, scheduler, wake
        self._pools = {pool.name: pool for pool in settings.pools}
        retry = Backoff(settings.pool_retry_seconds, LONGEST_RETRY * settings.pool_retry_seconds)
        self._pace = Pace(timedelta(seconds=settings.pool_ask_after_seconds), retry)
        self._objects = Objects(kube, jobs, scheduler.inventory.pods, settings, self._on_answer)
        self._stored: dict[str, Provisioning] = {}
        self._askers: dict[tuple[str, str], str] = {}
        """The uid for each namespace and name of a stored record."""
        self._ordered: dict[str, tuple[str, Provisioning | None]] = {}
        """By uid: the job's version, and the record that it is to get."""
        self._next_up: dict[str, Claim] = {}
        self._shares: dict[str, frozenset[str]] = {}
        self._used: set[str] = set()
        self._revoked: dict[str, Provisioning] = {}
        """By node, with the time at which that was learnt."""
        if self._pools:
            jobs.listen(self._on_job)
            scheduler.inventory.listen_to_nodes(self._on_node)
            scheduler.supplier = self

    async def run(self) -> None:
        if self._pools:
            await self._objects.run()

    def around(self, stored: Stored, facts: Facts, decide: Callable[[Facts], Plan]) -> Plan:
        """The job's next status, as `decide` makes it once it knows of the job's request."""
        job = stored.job
        record = self._latest(stored.summary, facts.now)
        if revoked := self._leaving(facts.now):
            facts = asks.warned(facts, revoked)
        if not (record or asks.own_record(job)):
            return decide(facts)
        facts = asks.informed(facts, record) if record else facts
        return asks.amended(decide(facts), job, facts, record, self._pools)

    def kept(self, planner: Planner, moment: Moment) -> Kept:
        claims: dict[str | None, list[Claim]] = defaultdict(list)
        for job, record in self._open_asks(planner, moment.now).values():
            if not record.retry_at:
                claims[record.pool].append(self._claim(job, record))
        for name, claim in self._next_up.items():
            if planner.line.get(claim.uid):
                claims[name].append(claim)
        self._shares, parts = {}, []
        for name, members in self._members(planner, moment).items():
            shares = keeping.share_out(self._pools[name].max_nodes, members, claims[name])
            parts.append(keeping.kept(members, claims[name], shares))
            self._shares |= shares
        open_to = {uid: nodes for part in parts for uid, nodes in part.open_to.items()}
        return Kept(frozenset[str]().union(*(part.nodes for part in parts)), open_to)

    def order(self, planner: Planner, moment: Moment) -> datetime | None:
        members, open_asks = self._members(planner, moment), self._open_asks(planner, moment.now)
        orders = Ordering(planner, moment, members, open_asks, self._pace).orders()
        for uid, record in orders.records.items():
            if uid not in self._ordered:
                self._ordered[uid] = self._jobs[uid].summary.resource_version, record
                self._wake(uid)
        has_moved, self._next_up = self._next_up != orders.next_up, orders.next_up
        return moment.now if has_moved else orders.again_at

    def _open_asks(self, planner: Planner, now: datetime) -> dict[str, Ask]:
        """The oldest first."""
        jobs = (self._jobs[uid].summary for uid in self._stored.keys() | self._ordered.keys())
        found = [
            Ask(job, record)
            for job in jobs
            if (record := self._latest(job, now))
            if job.is_waiting and not planner.runners.get(job.uid)
        ]
        found.sort(key=lambda ask: (ask.record.requested_at, ask.job.place_in_line))
        return {ask.job.uid: ask for ask in found}

    def _latest(self, job: JobSummary, now: datetime) -> Provisioning | None:
        if job.uid in self._ordered:
            return self._ordered[job.uid][1]
        record = self._stored.get(job.uid)
        if not record or record.retry_at or not (answer := self._objects.answer(job, record)):
            return record
        if answer.word.state is Supply.REVOKED:
            used = job.attempts[-1].nodes if asks.was_used(record, job) else []
            self._note_revoked({*used, *self._shares.get(job.uid, ())}, answer.word, now)
        return asks.followed(record, answer.word, job, now, self._pace.retry)

    def _note_revoked(self, nodes: set[str], word: Provisioning, now: datetime) -> None:
        """Every job on them is told, whichever they came for."""
        news = (nodes & self._scheduler.inventory.nodes.keys()) - self._revoked.keys()
        self._revoked |= dict.fromkeys(news, word.model_copy(update={"since": now}))
        self._scheduler.wake_residents(news)

    def _leaving(self, now: datetime) -> dict[str, Provisioning]:
        recent = self._revoked.items()
        return {name: word for name, word in recent if now - (word.since or now) < REVOKED_FOR}

    def _claim(self, job: JobSummary, record: Provisioning) -> Claim:
        answer, nodes = self._objects.answer(job, record), self._scheduler.inventory.nodes
        named = answer.nodes if answer else frozenset()
        if label := answer and answer.node_label:
            named = frozenset(
                name for name, node in nodes.items() if node.labels.get(GKE_REQUEST_LABEL) == label
            )
        is_provided = record.state in asks.PROVIDED
        return Claim(job.uid, record.nodes, record.requested_at, is_provided, named)

    def _members(self, planner: Planner, moment: Moment) -> dict[str, list[Member]]:
        usage, leaving = planner.ledger.usage(), self._leaving(moment.now)

        def member(node: Node) -> Member:
            runners = planner.runners.on([node.name])
            if is_busy := bool(runners) or usage.free(node)[GPU_RESOURCE] < node.cards:
                self._used.add(node.name)
            return Member(
                node.name,
                node.created,
                is_busy,
                was_used=node.name in self._used,
                is_leaving=node.name in leaving,
                stays_busy=any(runner.stays_for_good for runner in runners),
                request=node.labels.get(GKE_REQUEST_LABEL),
            )

        nodes = moment.cluster.grid.nodes
        return {
            name: [member(node) for node in nodes if pool.has(node.labels)]
            for name, pool in self._pools.items()
        }

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job = stored.summary
        if job.uid in self._ordered and (gone or self._ordered[job.uid][0] != job.resource_version):
            del self._ordered[job.uid]
        if before := self._stored.pop(job.uid, None):
            del self._askers[job.namespace, before.name]
        if record := None if gone else asks.own_record(stored.job):
            self._stored[job.uid] = record
            self._askers[job.namespace, record.name] = job.uid
        if before or record:
            self._objects.revisit(job)

    def _on_answer(self, namespace: str, name: str) -> None:
        if uid := self._askers.get((namespace, name)):
            self._scheduler.request_pass()
            self._wake(uid)

    def _on_node(self, node: Node, gone: bool) -> None:
        if gone:
            self._used.discard(node.name)
            self._revoked.pop(node.name, None)

"""The three services that share out the cluster, on a `World` in place of Kubernetes and NATS.

The scheduler, the lifecycle, the priority-controller, admission and the work queues are the
product's. Each acts only when it is woken, so a wake-up that is missed shows as a job that hangs.
"""

import asyncio
from collections import defaultdict
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

from gryvia.ai_operator import scheduler
from gryvia.ai_operator.lifecycle.decide import decide
from gryvia.ai_operator.lifecycle.facts import Decisions, Facts, Member, WorkloadFacts
from gryvia.ai_operator.lifecycle.waiting import could_use_room
from gryvia.priority_controller import controller as priority
from gryvia.runtime import clock
from gryvia.runtime.follower import JobFollower
from gryvia.runtime.queue import WorkQueue
from gryvia.scheduling.admission import admit
from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.holdings import Holding
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.liveness import Pulse
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.usage_history import UsageHistory
from gryvia.schema.history import EventType, extended
from gryvia.schema.quota import Teams
from gryvia.schema.slices import Admission, QuotaSlice
from tests.support.world import EPOCH


class StrictQueue(WorkQueue):
    """An error fails the test, where the product would log it and try again."""

    async def _attempt(self, key):
        self._cancel_timer(key)
        await self._work(key)


class View:
    """In place of `Inventory`."""

    def __init__(self, _context, on_change, on_silence=lambda _nodes: None):
        self.ledger, self.cluster = Ledger(), Cluster(())
        self.nodes, self.quotas, self.pods = {}, {}, {}
        self._history = UsageHistory(timedelta(hours=1), EPOCH, EPOCH)
        self._on_change, self._on_silence = on_change, on_silence

    def hear(self, kind, item, gone):
        items = {"node": self.nodes, "quota": self.quotas, "pod": self.pods}[kind]
        items[item.name] = item
        if gone:
            del items[item.name]
        if kind == "pod":
            self.ledger.track_pod(item, gone)
        else:
            self.cluster = Cluster(tuple(self.nodes.values()), Teams(self.quotas.values()))
        if kind == "node":
            self.ledger.track_node(item, gone)
            self._on_silence({item.name} if gone else ())
        self._on_change()

    def track_job(self, job, gone=False):
        self.ledger.track_job(job, gone)
        self._history.track_job(job, gone, clock.now())

    def moment(self):
        return Moment(self.cluster, self._history.shares(self.cluster.teams, {}), clock.now())

    async def synced(self):
        pass


class OwnSlices(dict):
    def history(self, uid):
        return self[uid].history if uid in self else []


class Follower(JobFollower):
    def __init__(self, context, name, _model, on_change):
        self._world, self._name = context.world, str(name)
        self.jobs, self._tombstones, self._on_change = {}, {}, on_change
        self._as_stored = set()
        stored = ((uid, getattr(job.status, name)) for uid, job in self._world.jobs.items())
        self.slices = OwnSlices({uid: state for uid, state in stored if state})
        self.current = asyncio.Event()
        self.current.set()

    def hear(self, job):
        self._update(job)

    async def write(self, job, state):
        await self._world.write_slice(job.uid, **{self._name: state})
        self.slices[job.uid] = state

    async def refresh(self, uid):
        self._update(self._world.summary(self._world.jobs[uid]), stored=True)


def _context(world, settings):
    unused = mock.NonCallableMagicMock()
    return SimpleNamespace(world=world, settings=settings, kube=unused, bus=unused)


class AIOperator:
    def __init__(self, world, settings):
        self._world, self._settings = world, settings
        self._queue = StrictQueue("jobs", self._step, workers=32)
        with mock.patch.multiple(scheduler, Inventory=View, WorkQueue=StrictQueue):
            self._scheduler = scheduler.Scheduler(_context(world, settings), self._queue.add)
        self._members = defaultdict(dict)
        self._stopped = set()

    def hear(self, kind, item, gone):
        if kind == "job":
            self._bid(item)
            self._queue.add(item.uid)
            return
        self._scheduler.inventory.hear(kind, item, gone)
        if kind == "pod" and item.job_uid:
            member = Member(item.index, item, clock.now(), gone)
            self._members[item.job_uid, item.attempt][item.name] = member
            self._queue.add(item.job_uid)

    async def run(self):
        await asyncio.gather(self._scheduler.run(), self._queue.run())

    def _bid(self, job):
        summary, decisions = self._world.summary(job), _decisions(job)
        is_open = decisions.nomination and summary.is_waiting
        bid = scheduler.Bid(
            summary,
            admitted=bool(decisions.ticket and decisions.ticket.decision is Admission.ADMITTED),
            could_use_room=could_use_room(job, decisions, clock.now()),
            nominees=job.status.preemption.victims if is_open else None,
        )
        self._scheduler.update(bid)
        return summary

    def _facts(self, job, summary):
        now, decisions = clock.now(), _decisions(job)
        if attempt := job.status.active_attempt:
            nodes, key = self._scheduler.inventory.nodes, (job.uid, attempt.number)
            return Facts(
                now,
                decisions=decisions,
                preemptor=self._scheduler.preemptor_of(summary),
                members=list(self._members[key].values()),
                workload=WorkloadFacts(stopped=key in self._stopped),
                nodes={name: Pulse(deleted=name not in nodes) for name in attempt.nodes},
            )
        case = self._scheduler.hand_out(job.uid)
        return Facts(
            now,
            decisions=decisions,
            reservation=case.reservation,
            verdict=case.verdict,
            verdict_since=case.verdict_since,
            answer=case.answer,
            victims_due=self._scheduler.victims_due(summary, now),
        )

    async def _step(self, uid):
        job = self._world.jobs[uid]
        plan = decide(job, self._facts(job, self._bid(job)), self._settings)
        if plan.wake_at:
            self._queue.add_after(uid, (plan.wake_at - clock.now()).total_seconds())
        if plan.status != job.status:
            await self._world.commit(job, plan.status)
        elif attempt := job.status.active_attempt:
            self._world.carry_out(job, attempt)
            if attempt.outcome and (uid, attempt.number) not in self._stopped:
                self._stopped.add((uid, attempt.number))
                self._queue.add(uid)


def _decisions(job):
    ticket, plan = job.status.quota, job.status.preemption
    is_open = plan and plan.turn == job.turn and plan.revision != job.status.answered_nomination
    return Decisions(
        ticket=ticket if ticket and ticket.turn == job.turn else None,
        nomination=plan.revision if is_open else None,
    )


class PriorityController(priority.PriorityController):
    def __init__(self, world, settings):
        fakes = {"Inventory": View, "JobFollower": Follower, "WorkQueue": StrictQueue}
        with mock.patch.multiple(priority, Enquiries=mock.Mock(), **fakes):
            super().__init__(_context(world, settings))

    def hear(self, kind, item, gone):
        if kind == "job":
            self._follower.hear(item)
        else:
            self._inventory.hear(kind, item, gone)

    async def run(self):
        await self._passes.run()


class QuotaOperator:
    def __init__(self, world, settings):
        self._queue = StrictQueue("admissions", self._admit, workers=1)
        self._view = View(None, self._reconsider)
        self._follower = Follower(_context(world, settings), "quota", None, self._reconsider)

    def hear(self, kind, item, gone):
        if kind == "job":
            self._follower.hear(item)
        elif not (kind == "pod" and item.job_uid):
            self._view.hear(kind, item, gone)

    async def run(self):
        await self._queue.run()

    def _reconsider(self, *_news):
        self._queue.add(None)

    async def _admit(self, _key):
        teams, by_team = self._view.cluster.teams, defaultdict(dict)
        for job in self._follower.jobs.values():
            if job.is_waiting or job.active_attempt:
                by_team[teams.of(job.namespace).key][job.uid] = job
        issued = []
        for key, jobs in by_team.items():
            stored = ((job, self._follower.slices.get(uid)) for uid, job in jobs.items())
            tickets = {job.uid: it.decision for job, it in stored if it and it.turn == job.turn}
            rulings = admit(jobs.values(), teams, tickets, foreign=self._foreign(key))
            news = (uid for uid, it in rulings.items() if it.decision is not tickets.get(uid))
            issued += (self._issue(jobs[uid], rulings[uid], key[0]) for uid in news)
        await asyncio.gather(*issued)

    def _foreign(self, key):
        view = self._view
        ours = (it for it in view.pods.values() if view.cluster.teams.of(it.namespace).key == key)
        return sum((Holding.of(it.gpus, it.gpu_type, jobs=0) for it in ours), Holding())

    async def _issue(self, job, ruling, team):
        history = self._follower.slices.history(job.uid)
        history = extended(history, EventType(ruling.decision), clock.now())
        ticket = QuotaSlice(**vars(ruling), team=team, history=history, **job.turn._asdict())
        await self._follower.write(job, ticket)

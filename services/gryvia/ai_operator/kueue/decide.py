"""What Kueue's word means for a job's status. It takes the planner's part, and does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gryvia.ai_operator.kueue.sights import HandedJob, Workload
from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.waiting import AWAITING_ADMISSION, open_attempt
from gryvia.schema import hand_over
from gryvia.schema.attempt import UNBOUND, Attempt, Outcome
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import HANDED_OVER, SCHEDULED, Phase, Wait
from gryvia.schema.kueue import HandOver
from gryvia.schema.pod_sets import Demand
from gryvia.schema.provisioning import Provisioning
from gryvia.schema.slices import QuotaSlice

_FAILED_TO_START = "FailedToStart"


@dataclass(frozen=True)
class Standing:
    """How one job stands with Kueue."""

    enabled: bool = True
    handed: HandedJob | None = None
    digest: str = ""
    """That of the Job which it should have."""
    workload: Workload | None = None
    request: Provisioning | None = None
    obstacle: str | None = None
    """Why no Job can be made for it now."""
    refusal: str | None = None
    """Why none ever can."""
    gpu_types: Mapping[str, str] = field(default_factory=dict)
    """By the nodes that its pods are bound to."""
    prices: Mapping[str, float] = field(default_factory=dict)

    def informed(self, job: AIJob, facts: Facts) -> Facts:
        facts = replace(facts, placer=self)
        record, attempt, handed = job.status.kueue, job.status.active_attempt, self.handed
        if not (record and attempt):
            return facts
        if not (handed and (record.admission or "").startswith(handed.uid)):
            return replace(facts, workload=replace(facts.workload, vanished=True))
        if handed.admission == record.admission:
            return facts
        evicted = self.workload.conditions.get("Evicted") if self.workload else None
        if not evicted or evicted.since < attempt.scheduled_at.replace(microsecond=0):
            return replace(facts, eviction="Kueue suspended its Job.")
        # The condition turns false, and keeps its text, when Kueue has found room again.
        why = evicted.message.removeprefix("Previously: ").rstrip(".") or evicted.reason
        workload = replace(facts.workload, ended=facts.workload.ended or evicted.since)
        return replace(facts, eviction=f"Evicted by Kueue: {why}.", workload=workload)

    def observe(self, draft: Draft, facts: Facts) -> bool:
        status = draft.status
        if status.kueue:
            status.provisioning = None  # `place` tells it anew, for as long as the job waits
        if not (attempt := status.active_attempt):
            return _reroute(draft, self.enabled)
        if status.kueue:
            self._note_nodes(draft, attempt, facts)
        return False

    def place(self, draft: Draft, facts: Facts, ticket: QuotaSlice) -> None:
        status, handed, workload = draft.status, self.handed, self.workload
        assert status.kueue
        status.kueue = status.kueue.model_copy(update={"workload": workload and workload.name})
        before, status.provisioning = draft.job.status.provisioning, self.request
        finished = workload.holding("Finished") if workload else None
        if self.refusal:
            draft.finish(Phase.FAILED, self.refusal, Outcome.REFUSED)
        elif finished and finished.reason == _FAILED_TO_START:
            draft.finish(
                Phase.FAILED, f"Kueue cannot start it: {finished.message}", Outcome.REFUSED
            )
        elif handed and workload and workload.is_admitted and self._may_start(draft.job, handed):
            status.kueue.admission = handed.admission
            self._start(draft, facts, ticket, workload)
        else:
            message = self._why(draft.job, status.kueue.queue)
            has_moved = (before and before.state) != (self.request and self.request.state)
            if status.wait is not Wait.AWAITING_KUEUE or has_moved:
                draft.record(EventType.UPDATED, message, Wait.AWAITING_KUEUE)
            draft.wait(Phase.QUEUED, Wait.AWAITING_KUEUE, message)

    def is_spent(self, job: AIJob) -> bool:
        """Whether its Job cannot serve another attempt."""
        if not (handed := self.handed):
            return False
        has_served = job.status.kueue and job.status.kueue.admission == handed.admission
        return bool(has_served) or handed.is_over or handed.is_used

    def _may_start(self, job: AIJob, handed: HandedJob) -> bool:
        return not (handed.suspended or self.is_spent(job)) and handed.digest == self.digest

    def _start(self, draft: Draft, facts: Facts, ticket: QuotaSlice, workload: Workload) -> None:
        attempt = open_attempt(draft, facts, ticket, [UNBOUND] * draft.job.spec.pods, None)
        message = f"Admitted by Kueue in {workload.cluster_queue}, as attempt {attempt.number}."
        draft.show(Phase.SCHEDULING, message)
        draft.set_condition(SCHEDULED, "True", "Admitted", message)
        draft.record(EventType.SCHEDULED, message)

    def _why(self, job: AIJob, queue: str) -> str:
        workload = self.workload
        if self.obstacle:
            return f"It cannot be handed to Kueue yet: {self.obstacle}."
        if not workload:
            return f"Handed to Kueue's queue {queue}. Kueue has made no Workload for it yet."
        if not workload.is_active:
            cause = workload.holding("Evicted")
            remark = f" ({cause.message.rstrip('.')})" if cause else ""
            again = f"gryvia suspend {job.name}, and then gryvia resume {job.name}"
            return (
                f"Its Workload {workload.name} is deactivated{remark}. To queue anew, run {again}."
            )
        if workload.holding("QuotaReserved") and not workload.holding("Evicted"):
            return f"{self._after_quota(workload)}."
        reserved = workload.conditions.get("QuotaReserved")
        cause = workload.holding("Evicted") if not reserved or reserved.holds else reserved
        reason = f": {cause.message.rstrip('.') or cause.reason}" if cause else ""
        last = job.status.attempts[-1] if job.status.attempts else None
        past = f" Attempt {last.number}: {last.message}" if last else ""
        return f"Waiting in Kueue's queue {queue}{reason}.{past}"

    def _after_quota(self, workload: Workload) -> str:
        if self.request:
            return f"Admitted by Kueue; {self.request.words()}"
        if not workload.checks:
            return "Admitted by Kueue, which is about to start it"
        name, message = workload.checks[0]
        remark = f": {message.rstrip('.')}" if message else ""
        return f"Kueue has reserved its quota, and waits for the admission check {name}{remark}"

    def _note_nodes(self, draft: Draft, attempt: Attempt, facts: Facts) -> None:
        """The attempt follows its pods, wherever kube-scheduler binds them."""
        status, nodes = draft.status, list(attempt.nodes)
        bound = sorted((m for m in facts.members if m.pod.node), key=lambda m: m.pod.created)
        for member in bound:
            nodes[member.rank] = member.pod.node or UNBOUND
        if nodes == attempt.nodes:
            return
        if not any(attempt.nodes):  # the wait for nodes is no run time
            attempt.scheduled_at = min(m.pod.started or draft.now for m in bound)
        attempt.nodes, status.nodes_allocated = nodes, list(dict.fromkeys(filter(None, nodes)))
        was = attempt.gpu_type
        if attempt.gpus and (types := {was, *self.gpu_types.values()} - {None}):
            attempt.gpu_type = max(types, key=lambda it: (self.prices.get(it or "", 0), it))
            gpus = Demand.of(draft.job).gpus_on(attempt.gpu_type)
            attempt.gpus = status.gpus_allocated = gpus
        if all(nodes) or attempt.gpu_type != was:  # the other services know only what events tell
            where = ", ".join(status.nodes_allocated)
            draft.record(
                EventType.UPDATED, f"Attempt {attempt.number} has pods on {where}.", "Bound"
            )


def _reroute(draft: Draft, enabled: bool) -> bool:
    """Settle who places a waiting job. True if that is news, which must be stored by itself."""
    job, status = draft.job, draft.status
    if refusal := hand_over.refusal(job, enabled=enabled) if not status.attempts else None:
        draft.finish(Phase.REJECTED, refusal, "Rejected")
        return True
    old, queue = status.kueue, hand_over.queue_of(job) if enabled else None
    notice = hand_over.unheeded(job, enabled=enabled)
    if queue and not old and status.attempts:
        queue, notice = None, "It had started before it named a queue, so Gryvia places it."
    if notice:
        draft.set_condition(HANDED_OVER, "False", "NotHandedOver", notice)
    else:
        status.conditions = [it for it in status.conditions if it.type != HANDED_OVER]
    if queue == (old and old.queue):
        return False
    status.kueue = HandOver(queue=queue, admission=old and old.admission) if queue else None
    status.hold = status.provisioning = None
    if status.phase is not Phase.SUSPENDED:
        draft.wait(Phase.PENDING, Wait.AWAITING_ADMISSION, AWAITING_ADMISSION)
    news = f"It is for Kueue's queue {queue} now." if queue else "Gryvia places it now."
    draft.record(EventType.UPDATED, news, "Rerouted")
    return True

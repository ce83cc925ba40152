"""The client's whole surface. The work is done in the modules beside this one."""

import logging
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from gryvia.accounting.reports import CostReport, Dimension
from gryvia.client import chains, companions, costs, errors, health, jobs, teams, volumes, waiting
from gryvia.client.access import Access
from gryvia.client.budgets import BudgetReport, read_budgets
from gryvia.client.commands import Commands
from gryvia.client.events import EventReader
from gryvia.client.gpu_health import read_health
from gryvia.client.jobs import Job, JobHandle, Manifest
from gryvia.client.link import Link
from gryvia.client.nodes import Capacity, Node, capacity_of, read_nodes
from gryvia.client.outlooks import Outlooks
from gryvia.client.profiles import read_profile
from gryvia.client.prometheus import Prometheus
from gryvia.client.reaching import Reaching
from gryvia.client.sweeps import Sweeps
from gryvia.client.templates import read_template, read_templates
from gryvia.insight.health import HealthReport
from gryvia.insight.profile import Profile
from gryvia.kubeconfig.contexts import choose
from gryvia.schema import gpu_types
from gryvia.schema.events import Event
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import AI_JOB, NODE
from gryvia.schema.outlook import Outlook, Queue
from gryvia.schema.quota import Quota
from gryvia.schema.template import Template

if TYPE_CHECKING:
    from gryvia.client.doctor import Report
    from gryvia.client.past import Past


_log = logging.getLogger("gryvia")


class Client(Reaching):
    """A connection to one cluster, chosen as kubectl chooses it. Nothing is sent until asked."""

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        notify: errors.Notify = _log.warning,
        request_timeout: float = 15,
    ) -> None:
        chosen = choose(context, kubeconfig)
        self._attach(Link(chosen, notify, request_timeout), namespace)

    @classmethod
    def over(cls, link: Link, namespace: str | None = None) -> Self:
        """For Gryvia's own programs: a client on a link that others share."""
        client = cls.__new__(cls)
        client._attach(link, namespace)
        return client

    def _attach(self, link: Link, namespace: str | None) -> None:
        chosen = link.api.context
        self.context = chosen.name
        self.namespace = jobs.checked_name("namespace", namespace or chosen.namespace)
        self._link = link
        self._api = self._link.api
        self._commands = Commands(self._link)
        self._outlooks = Outlooks(self._link)
        self.access = Access(self._link)
        """For administrators: grants and credentials."""
        self.sweeps = Sweeps(self, self._link)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    # Changing jobs

    def submit(
        self,
        job: Manifest | Template,
        values: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
    ) -> JobHandle:
        """Store a job, with `values` as `--set` gives them. A repeat of a `key` stores no more."""
        if key is not None and not re.fullmatch(r"[A-Za-z0-9._:-]{1,128}", key):
            raise errors.InvalidError("a key has 1 to 128 letters, digits and . _ : -")
        if values or isinstance(job, Template):
            from gryvia.client.reading import with_values  # it loads the reader of job files

            job = with_values(job, values, self._link.notify)
        submission = jobs.submission_of(job, self._link.notify)
        if key is None:  # a repeat may come when the jobs that it waited for are gone
            chains.check(self._api, [submission.job], self.namespace)
        key = key or uuid.uuid4().hex
        namespace = self._namespace_of(submission.job)
        submission = companions.prepared(self._link, submission, namespace, key)
        handle = self._commands.submit(submission.job, namespace, key)
        companions.store(self._link, submission, handle)
        return handle

    def check(self, *manifests: Manifest) -> None:
        """Raise what submitting all of these would, such as for a taken name; store nothing."""
        seen: set[tuple[str, str]] = set()
        new = [jobs.submission_of(manifest, lambda _: None).job for manifest in manifests]
        chains.check(self._api, new, self.namespace)
        for job in new:
            namespace = self._namespace_of(job)
            if job.name and (namespace, job.name) in seen:
                raise errors.InvalidError(f'two jobs in "{namespace}" are named "{job.name}"')
            seen.add((namespace, job.name))
            self._commands.rehearse(job, namespace, uuid.uuid4().hex)

    def rerun(
        self, job: Job, values: Mapping[str, object] | None = None, *, name: str | None = None
    ) -> JobHandle:
        """Store a copy of a finished or suspended job, on the same volume and checkpoints."""
        from gryvia.client import reruns  # it loads the reader of job files

        return self.submit(reruns.prepared(self._link, self.get(job), name, values))

    def cancel(self, job: Job) -> Phase:
        """Stop a job for good. Returns the phase that it had; a final one stays."""
        return self._commands.cancel(self.handle(job))

    def suspend(self, job: Job) -> None:
        """Stop the job's pods and give back its GPUs, until it is resumed."""
        self._set_suspend(self.handle(job), suspend=True)

    def resume(self, job: Job) -> None:
        self._set_suspend(self.handle(job), suspend=False)

    def delete(self, *targets: Job, timeout: float = 120, keep_volumes: bool = False) -> None:
        """Delete jobs as `volumes_of` foretells, and wait until they are gone; 0 does not wait."""
        handles = [self.handle(job) for job in targets]
        for job in handles:
            if keep_volumes and job.volume:
                volumes.retain(self._api, job)
        for job in handles:
            with suppress(errors.NotFoundError, errors.ConflictError):  # gone already
                self._api.delete(AI_JOB, job.namespace, job.name, job.uid)
        if handles and timeout:
            waiting.wait_until_gone(self._link, handles, timeout)

    def volumes_of(self, *targets: Job) -> list[volumes.VolumeFate]:
        """The volumes that these jobs use, and what deleting the jobs would do to each."""
        return volumes.fates(self._api, [self.handle(job) for job in targets])

    # Reading jobs

    def get(self, job: Job) -> AIJob:
        if isinstance(job, str):
            return jobs.parse(AIJob, jobs.fetch(self._api, self.namespace, job))
        if found := jobs.current(self._api, self.handle(job)):
            return found
        raise errors.JobDeletedError(f"{job.name} was deleted")

    def jobs(self, selector: str | None = None, *, all_namespaces: bool = False) -> list[AIJob]:
        """Oldest first. One that cannot be read is left out, with a notice."""
        items = self._api.items(AI_JOB, None if all_namespaces else self.namespace, labels=selector)
        return sorted(jobs.parse_all(AIJob, items, self._link.notify), key=lambda job: job.created)

    def queue(self, selector: str | None = None, *, all_namespaces: bool = False) -> Queue:
        """The jobs that want to run and do not yet, with their places and expected starts."""
        return self._outlooks.queue(None if all_namespaces else self.namespace, selector)

    def why(self, job: Job) -> Outlook:
        """Why a job waits, when it is expected to start, and what would start it sooner."""
        return self._outlooks.why(self.get(job))

    def preview(self, job: Manifest) -> Outlook:
        """The outlook that a job would have if it were submitted now. Nothing is stored."""
        parsed = jobs.submission_of(job, lambda _: None).job
        return self._outlooks.preview(parsed, self._namespace_of(parsed))

    def names(self) -> list[str]:
        return jobs.job_names(self._api, self.namespace)

    def handle(self, job: Job) -> JobHandle:
        if isinstance(job, JobHandle):
            return job
        if isinstance(job, AIJob) and job.uid:
            return JobHandle.of(job.to_json())
        where = (
            (self.namespace, job) if isinstance(job, str) else (self._namespace_of(job), job.name)
        )
        return JobHandle.of(jobs.fetch(self._api, *where))

    def select(self, selector: str) -> list[JobHandle]:
        """A handle for every job with these labels, even for those that cannot be read."""
        return [
            JobHandle.of(raw) for raw in self._api.items(AI_JOB, self.namespace, labels=selector)
        ]

    def obstacle(self, *stored: AIJob) -> str | None:
        """The outage that keeps one of these jobs from moving on, if one can be seen."""
        down, now = health.services_down(self._link), self._api.now()
        return next(filter(None, (health.obstacle(job, down, now) for job in stored)), None)

    def profile(
        self,
        job: Job,
        *,
        attempt: int | None = None,
        last: timedelta = timedelta(hours=1),
        gpu_type: str | None = None,
        gpu_count: int | None = None,
        prometheus: Prometheus | str | None = None,
    ) -> Profile:
        """GPU use, step rate, cost and advice. A type or count adds a comparison with those."""
        stored = self.get(job)
        return read_profile(self._link, stored, attempt, last, gpu_type, gpu_count, prometheus)

    # Following jobs

    def watch(
        self,
        targets: Iterable[Job],
        *,
        until: waiting.Condition = waiting.is_finished,
        timeout: float | None = None,
    ) -> Iterator[AIJob]:
        """Each job now and after each change, until `until` has held for all of them.

        Without a timeout, it gives up when something that the jobs need stays down.
        """
        return waiting.watch(self._link, [self.handle(job) for job in targets], until, timeout)

    def wait(self, job: Job, *, timeout: float | None = None) -> AIJob:
        """The job once it has finished, however it ended, with its cost."""
        *_, finished = self.watch([job], timeout=timeout)
        return self.settle([finished])[0]

    def settle(self, finished: Iterable[AIJob], *, timeout: float = 10) -> list[AIJob]:
        """Finished jobs once their costs are in, or as they are after the timeout."""
        return waiting.settle(self._link, list(finished), timeout)

    def events(
        self,
        job: Job | None = None,
        *,
        since: datetime | timedelta | None = None,
        follow: bool = False,
    ) -> Iterator[Event]:
        """The events of one job or of the namespace, oldest first, each once."""
        start = datetime.now(UTC) - since if isinstance(since, timedelta) else since
        start = start and start.astimezone(UTC)
        if job is None or isinstance(job, str):
            reader = EventReader(self._link, self.namespace, job, start)
        else:
            reader = EventReader(self._link, self.handle(job).namespace, job.name, start)
        return reader.follow() if follow else iter(reader.read())

    # Reading the cluster

    def nodes(self, selector: str | None = None) -> list[Node]:
        return read_nodes(self._link, selector)

    def capacity(self) -> list[Capacity]:
        return capacity_of(self.nodes())

    def gpu_health(self, *nodes: str, prometheus: Prometheus | str | None = None) -> HealthReport:
        """Of these GPU nodes, or of all."""
        return read_health(self._link, nodes, prometheus)

    def gpu_types(self, *, timeout: float = 2) -> set[str] | None:
        """The types that nodes and pools have, or None if that cannot be learnt in time."""
        try:
            items = self._api.items(NODE, only_metadata=True, seconds=timeout)
            installation = self._link.installation()
        except errors.GryviaError:
            return None
        found = (gpu_types.of_node(item["metadata"].get("labels", {})) for item in items)
        in_pools = (pool.gpu_type for pool in (installation.pools if installation else ()))
        return set(filter(None, [*found, *in_pools]))

    def templates(self) -> list[Template]:
        return read_templates(self._link)

    def template(self, name: str) -> Template:
        return read_template(self._link, name)

    def quotas(self, team: str | None = None) -> list[Quota]:
        return teams.read_quotas(self._link, team)

    def budgets(self, name: str | None = None) -> list[BudgetReport]:
        """All, or those with this name or for this team or namespace."""
        return read_budgets(self._link, name)

    def cost(
        self,
        team: str | None = None,
        *,
        period: costs.Period | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        by: Sequence[Dimension] = (),
        namespace_only: bool = False,
    ) -> CostReport:
        """What was used from `start`, or for a period (30 days), up to `end` (now)."""
        return costs.read_report(
            self._link,
            self.namespace,
            team,
            only_there=namespace_only,
            period=period,
            start=start,
            end=end,
            by=by,
        )

    def past(self) -> "Past":
        """The cluster's jobs, nodes and quotas, as `gryvia.simulation` replays them."""
        from gryvia.client.past import Past  # with numpy, which is slow to import

        return Past(self._link)

    def doctor(self) -> "Report":
        """What keeps Gryvia from working for this user in this namespace, and how to mend it."""
        from gryvia.client.doctor import examine  # it loads every model, which few commands need

        return examine(self._link, self.namespace)

    def _namespace_of(self, job: AIJob) -> str:
        return job.namespace or self.namespace

    def _set_suspend(self, job: JobHandle, *, suspend: bool) -> None:
        if job.phase.is_final:
            verb = "suspended" if suspend else "resumed"
            raise errors.ConflictError(
                f"{job.name} has finished ({job.phase}) and cannot be {verb}"
            )
        # Absent and false mean the same, and a needless edit would void the job's admission.
        patch = {"metadata": {"uid": job.uid}, "spec": {"suspend": suspend or None}}
        self._api.patch(AI_JOB, job.namespace, job.name, patch)

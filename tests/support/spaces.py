"""A namespace of a running cluster, seen as a user of kubectl and plain nats-py would see it."""

import asyncio
import json
import secrets
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import nats
from nats.js.api import AckPolicy, ConsumerConfig

from gryvia.schema import kinds
from tests.support.clusters import eventually

FOREVER = ["sleep", "infinity"]


class Space:
    def __init__(self, cluster, name):
        self.cluster, self.api, self.name = cluster, cluster.api, name

    def create(self, manifest):
        manifest["metadata"].setdefault("namespace", self.name)
        return self.api.create(manifest)

    def get(self, kind, name):
        return self.api.get(kind, name, self.name)

    def find(self, kind, name):
        return self.api.find(kind, name, self.name)

    def list(self, kind, **selectors):
        return self.api.list(kind, self.name, **selectors)

    def delete(self, kind, name, **options):
        return self.api.delete(kind, name, self.name, **options)

    def edit(self, job, **spec):
        return self.api.patch(kinds.AI_JOB, job, {"spec": spec}, self.name)

    def cancel(self, job):
        patch = {"metadata": {"annotations": {"gryvia.io/cancel": "true"}}}
        self.api.patch(kinds.AI_JOB, job, patch, self.name)

    def status(self, job):
        return self.get(kinds.AI_JOB, job).get("status", {})

    def until(self, job, phase=None, check=lambda status: True, timeout=40):
        """The job's status, once it has the phase and passes the check."""
        __tracebackhide__ = True

        def reached():
            status = self.status(job)
            assert phase in (None, status.get("phase")), status
            assert check(status), status
            return status

        return eventually(reached, timeout)

    def until_metered(self, job, attempts=1):
        return self.until(job, check=lambda status: len(status["cost"]["attempts"]) == attempts)

    def until_gone(self, job):
        eventually(lambda: not self.find(kinds.AI_JOB, job), 40)

    def pods(self, job, attempt=None):
        """By rank."""
        labels = f"gryvia.io/job={job}" + (f",gryvia.io/attempt={attempt}" if attempt else "")
        pods = self.list(kinds.POD, labels=labels)
        return sorted(pods, key=lambda pod: pod["spec"]["hostname"])

    def log(self, pod):
        return self.api.logs(pod["metadata"]["name"], self.name)

    @contextmanager
    def lingering(self, job):
        """The job's first pod, whose object stays after its node has cleared it away."""
        pod = self.pods(job)[0]
        name, own = pod["metadata"]["name"], "test.gryvia.io/linger"
        patch = partial(self.api.patch, kinds.POD, name, patch_type="strategic")
        patch({"metadata": {"finalizers": [own]}}, self.name)
        try:
            yield pod
        finally:
            patch({"metadata": {"$deleteFromPrimitiveList/finalizers": [own]}}, self.name)

    def records(self, job):
        found = self.list(kinds.USAGE_RECORD, labels=f"gryvia.io/job={job}")
        return sorted((record["spec"] for record in found), key=lambda spec: spec["attempt"])

    def request(self, subject, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        reply = self.on_bus(lambda client: client.request(subject, data, timeout=10))
        return json.loads(reply.data)

    def command(self, verb, body):
        return self.request(f"gryvia.commands.{self.name}.{verb}", body)

    def events(self, job, part=None):
        """All that the stream holds of jobs with this name, or of one slice, in its order."""

        async def read(client):
            stream = client.jetstream()
            config = ConsumerConfig(ack_policy=AckPolicy.EXPLICIT, inactive_threshold=5)
            subject = f"gryvia.events.{self.name}.{job}.*"
            subscription = await stream.pull_subscribe(subject, config=config)
            pending = (await subscription.consumer_info()).num_pending
            return await subscription.fetch(pending, timeout=5) if pending else []

        events = (json.loads(message.data) for message in self.on_bus(read))
        return [event for event in events if not part or event["data"]["slice"] == part]

    def story(self, job, *awaited):
        """The types of the job's events, each once, when all that are awaited are among them."""

        def told():
            story = types_of(self.events(job))
            assert set(awaited) <= set(story), story
            return story

        return eventually(told)

    def on_bus(self, use):
        async def run():
            async with await nats.connect(self.cluster.env()["GRYVIA_NATS_URL"]) as client:
                return await use(client)

        return asyncio.run(run())


def types_of(events):
    unique = {event["id"]: event for event in events}
    return [event["type"].removeprefix("io.gryvia.job.") for event in unique.values()]


def wait_of(status):
    return next(c["reason"] for c in status["conditions"] if c["type"] == "Scheduled")


def outcomes(status):
    return [attempt.get("outcome") for attempt in status["attempts"]]


def seconds_between(start, end):
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


@contextmanager
def fresh_space(cluster):
    """Afterwards its jobs and pods are gone, so that the next test has the nodes to itself."""
    space = Space(cluster, f"t-{secrets.token_hex(4)}")
    cluster.api.create(kinds.NAMESPACE.manifest({"name": space.name}))
    eventually(lambda: space.find("ServiceAccount", "default"))
    try:
        yield space
    finally:
        space.delete(kinds.AI_JOB, None)
        eventually(lambda: not space.list(kinds.AI_JOB), 60)
        space.delete(kinds.POD, None, gracePeriodSeconds=0)

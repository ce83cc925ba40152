"""Jobs in colonies: what is sent, what is done next, and what home then says."""

import base64
import ssl

import pytest
import yaml

from gryvia.ai_operator.colonies import twins
from gryvia.ai_operator.colonies.decide import COST_PATIENCE, decide
from gryvia.ai_operator.colonies.kubeconfig import KubeconfigError, read_kubeconfig
from gryvia.ai_operator.colonies.troubles import cause_of, needs_mending
from gryvia.ai_operator.colonies.twins import Errand, Sighting, Twin
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.removed import last_word
from gryvia.formats.parameters.reruns import rerun_of
from gryvia.runtime.kube import ApiError, UnreachableError
from gryvia.schema import names
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Phase, Wait
from gryvia.schema.posting import Stage
from gryvia.schema.summary import JobSummary
from tests.support.lives import SETTINGS, Life
from tests.support.world import at, stored_job

EAST = "east-namespace"
EMPTY = Sighting(EAST)
CUT = Sighting(problem="The colony east cannot be reached.")
ATTEMPT = {"number": 1, "team": "t", "nodes": ["n"], "gpus": 1, "scheduledAt": at(1)}
RUNNING = {"phase": "Running", "message": "It runs.", "attempts": [ATTEMPT]}
DONE = {"phase": "Succeeded", "message": "Done.", "attempts": [ATTEMPT | {"releasedAt": at(9)}]}
COST = {"gpuHours": 1, "total": 2, "currency": "USD", "attempts": [1]}


class Trip(Life):
    def __init__(self, **spec):
        super().__init__(colony="east", **spec)

    def hear(self, seen, second=10, **facts):
        plan = decide(self.job, Facts(at(second), **facts), seen, SETTINGS)
        self.job, self.wake_at = self.job.model_copy(update={"status": plan.status}), plan.wake_at
        return self

    def sight(self, status=None, spec=None, has_logs=True, **more):
        fields = {"uid": "twin", "origin": self.job.uid, "annotations": {}} | more
        twin = Twin(spec=spec or {}, status=JobStatus.model_validate(status or {}), **fields)
        return Sighting(EAST, twin, has_logs=has_logs)

    def unborn(self, **more):
        return self.sight(
            {"phase": "Suspended", "message": "Suspended."}, {"suspend": True}, **more
        )

    def sending(self):
        return self.hear(EMPTY)

    def sent(self):
        return self.sending().hear(self.unborn())

    def running(self):
        return self.sent().hear(self.sight(RUNNING))

    def cancel(self):
        self.job.metadata.annotations[names.CANCEL_ANNOTATION] = "true"
        return self

    def delete(self):
        self.job.metadata.deletion_timestamp = at(10)
        return self

    def errand(self, seen):
        return twins.errand_for(self.job, seen)

    @property
    def events(self):
        return [entry.type for entry in self.job.history]


def test_each_step_waits_until_the_one_before_is_stored():
    trip = Trip()
    assert trip.errand(EMPTY) is None
    assert trip.sending().errand(EMPTY) is Errand.CREATE
    assert twins.manifest_for(trip.job)["spec"]["suspend"] is True
    assert trip.errand(trip.unborn()) is None
    assert trip.hear(trip.unborn()).errand(trip.unborn()) is Errand.AMEND
    assert twins.amendment(trip.job, trip.unborn().twin) == {
        "metadata": {"uid": "twin", "annotations": {}},
        "spec": {"suspend": None},
    }
    assert (trip.status.phase, trip.status.wait) == (Phase.PENDING, Wait.IN_COLONY)
    assert trip.errand(trip.sight(RUNNING)) is None


@pytest.mark.parametrize(
    ("trip", "seen"),
    [
        (Trip().sent(), EMPTY),
        (Trip().sending(), Sighting("another-namespace")),
        (Trip().sending().cancel(), EMPTY),
        (Trip().sending().delete(), EMPTY),
        (Trip().sent(), Trip().unborn(uid="second")),
        (Trip().sending().delete(), Trip().unborn(origin="someone-else")),
        (Trip().running().delete(), Trip().sight(RUNNING, is_deleting=True)),
    ],
)
def test_nothing_is_made_twice_or_done_to_another_job(trip, seen):
    assert trip.errand(seen) is None


def test_a_twin_leaves_to_home_what_is_homes():
    sweep = {"name": "s", "maxParallel": 2, "parameters": {"lr": "1"}}
    job = Trip(after=["a"], sweep=sweep, ttlSecondsAfterFinished=0, workdirFrom={"name": "w"}).job
    job.metadata.annotations = {names.SUBMITTER_ANNOTATION: "ada", "note": "mine"}
    twin = AIJob.model_validate(twins.manifest_for(job))
    assert not twin.is_gated
    assert twin.spec.colony is twin.spec.ttl_seconds_after_finished is None
    assert twin.spec.sweep.variables == {"GRYVIA_SWEEP_LR": "1"}
    assert twin.spec.workdir_from.name == twins.workdir_name(job)
    assert twin.metadata.annotations == {"note": "mine"}


def test_a_running_job_asks_home_for_nothing():
    trip = Trip().running()
    summary = JobSummary.of(trip.job)
    assert (trip.status.phase, trip.status.wait) == (Phase.RUNNING, None)
    assert (summary.wants_to_run, summary.attempts, trip.status.gpus_allocated) == (False, [], 0)
    assert trip.events == ["submitted", "updated", "started"]


@pytest.mark.parametrize("seen", [CUT, Sighting("another-namespace", is_cleared=True)])
def test_without_news_nothing_is_shown_as_done(seen):
    trip = Trip().running().hear(seen)
    assert "last seen Running" in trip.status.message
    before = trip.status
    assert trip.hear(seen, 20).status == trip.hear(None, 30).status == before
    assert trip.cancel().hear(seen).status.phase is Phase.RUNNING
    assert trip.delete().hear(seen).status.holds_on
    assert "deleted" not in trip.events
    assert last_word(trip.job, Facts(at(40)), SETTINGS).history[-1].type == "deleted"


def test_a_cancel_shows_when_the_colony_has_done_it():
    trip = Trip().sent().cancel()
    patch = twins.amendment(trip.job, trip.unborn().twin)
    assert (patch["metadata"]["annotations"], patch["spec"]) == ({"gryvia.io/cancel": "true"}, {})
    assert trip.hear(trip.unborn()).status.phase is Phase.PENDING
    assert trip.hear(trip.sight(DONE)).status.phase is Phase.SUCCEEDED  # it was quicker


def test_a_job_that_cannot_have_run_is_cancelled_at_once_and_its_twin_removed():
    trip = Trip().sending().cancel().hear(CUT)
    assert trip.status.phase is Phase.CANCELLED
    assert trip.hear(trip.unborn()).errand(trip.unborn()) is Errand.DELETE
    assert trip.hear(Sighting(EAST, is_cleared=True)).status.colony.stage is Stage.GONE


def test_a_deletion_keeps_the_volume_first_and_waits_for_a_look_that_knew_of_it():
    trip = Trip(storage="fast").running()
    trip.edit(storage_retain=True)
    assert trip.delete().errand(trip.sight(RUNNING)) is Errand.AMEND
    assert trip.errand(trip.sight(RUNNING, {"storageRetain": True})) is Errand.DELETE
    unsure = Trip().sending().delete().hear(EMPTY)  # a create may be on its way
    assert unsure.status.holds_on
    assert unsure.hear(Sighting(EAST, is_cleared=True)).events[-1] == "deleted"


def test_with_its_colony_deleted_only_a_job_that_cannot_run_is_let_go():
    given_up = Sighting(problem="There is no such colony.", is_given_up=True)
    assert Trip().running().delete().hear(given_up).status.holds_on
    ended = Trip().running()
    assert ended.hear(ended.sight(DONE | {"cost": COST})).delete().hear(CUT).status.holds_on
    assert not ended.hear(given_up).status.holds_on


def test_a_twin_that_vanishes_fails_only_a_job_whose_end_was_not_seen():
    assert Trip().running().hear(EMPTY).status.phase is Phase.FAILED
    trip = Trip().running()
    assert trip.hear(trip.sight(DONE)).hear(EMPTY).status.phase is Phase.SUCCEEDED


def test_its_time_to_live_waits_for_the_logs_and_the_cost():
    trip = Trip(ttlSecondsAfterFinished=0).running()
    assert not trip.hear(trip.sight(DONE | {"cost": COST}, has_logs=False)).job.expires
    assert not trip.hear(trip.sight(DONE)).job.expires
    assert trip.wake_at == at(9) + COST_PATIENCE
    assert trip.hear(trip.sight(DONE), 9 + COST_PATIENCE.total_seconds()).job.expires


def test_a_rerun_resumes_from_the_twins_checkpoints():
    trip = Trip(storage="fast").running()
    (again,) = rerun_of(trip.job, "again", {}).jobs
    assert (again.spec.colony, again.spec.storage_claim) == ("east", trip.job.data_claim)
    assert again.spec.resume_from == [names.checkpoint_folder(trip.job.name, "twin")]


def test_a_job_waits_for_its_predecessors_at_home():
    trip = Trip(after=["first"]).hear(EMPTY)
    assert (trip.status.wait, trip.status.colony) == (Wait.UNKNOWN_JOB, None)
    assert not twins.is_due_a_visit(trip.job)
    first = stored_job("first")
    first.status.phase = Phase.SUCCEEDED
    assert trip.hear(None, fellows={"first": first}).status.wait is Wait.IN_COLONY
    assert twins.is_due_a_visit(trip.job)


def test_a_refusal_rejects_only_a_job_that_is_not_sent():
    off = Sighting(refusal="Switched off.", problem="Switched off.")
    assert Trip().hear(off).status.phase is Phase.REJECTED
    assert Trip().running().hear(off).status.phase is Phase.RUNNING
    keyed = Trip()
    keyed.job.metadata.annotations["gryvia.io/companions"] = "Secret/key"
    assert "Its Secret key does not travel" in keyed.hear(None).status.message


def kubeconfig(cluster=(), user=(), **more):
    parts = {
        "cluster": {"server": "https://east.example:6443/"} | dict(cluster),
        "user": {"token": "s3cret"} | dict(user),
        "context": {"cluster": "it", "user": "it"},
    }
    config = {f"{part}s": [{"name": "it", part: it}] for part, it in parts.items()}
    return yaml.safe_dump(config | more).encode()


def test_a_kubeconfig_gives_a_server_and_a_token():
    text = kubeconfig({"insecure-skip-tls-verify": False}, {"token": "s3cret\n"})
    for saved in (text, text.decode().replace("\n", "\r\n").encode("utf-16")):
        access = read_kubeconfig(saved)
        assert (access.server, access.token) == ("https://east.example:6443", "s3cret")
    assert "s3cret" not in repr(access)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (kubeconfig(user={"exec": {"command": "s3cret"}}), "exec would run a command"),
        (kubeconfig(user={"auth-provider": {"name": "gcp"}}), "would run a command"),
        (kubeconfig(user={"tokenFile": "/s3cret"}), "tokenFile would read a local file"),
        (kubeconfig(user={"client-key": "/s3cret"}), "would read a local file"),
        (kubeconfig({"certificate-authority": "/s3cret"}), "would read a local file"),
        (kubeconfig({"insecure-skip-tls-verify": True}), "would show the token"),
        (kubeconfig({"proxy-url": "http://s3cret"}), "its cluster has proxy-url"),
        (kubeconfig(user={"as": "admin"}), "may have only token"),
        (kubeconfig({"server": "http://east.example"}), "https://"),
        (kubeconfig({"server": "https://ada:s3cret@east.example"}), "https://"),
        (kubeconfig(user={"token": "s3cret\nX: y"}), "needs a token"),
        (kubeconfig({"certificate-authority-data": base64.b64encode(b"x").decode()}), "no cert"),
        (kubeconfig(**{"current-context": "other"}), "names none of its contexts"),
        (b"token: [s3cret", "line 1 is not valid YAML"),
        (b"a: 2026-13-45", "not a kubeconfig"),
        (b"", "not a kubeconfig"),
        (b"#" * 70_000, "more than 64 KiB"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_any_other_kubeconfig_is_refused_without_quoting_it(text, why):
    with pytest.raises(KubeconfigError, match=why) as refusal:
        read_kubeconfig(text)
    assert "s3cret" not in str(refusal.value)


def caused_by(cause):
    error = UnreachableError(0, f"no answer: {object()}")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "words", "lasts"),
    [
        (caused_by(TimeoutError()), "cannot be reached", False),
        (ApiError(503, "starting"), "is failing: starting", False),
        (caused_by(ssl.CertificateError()), "does not trust", True),
        (ApiError(401, "Unauthorized"), "does not accept the token", True),
        (ValueError("<html>"), "cannot read", True),
    ],
)
def test_an_outage_is_told_from_what_needs_mending(error, words, lasts):
    assert words in cause_of(error)
    assert needs_mending(error) is lasts

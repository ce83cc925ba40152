import random
from datetime import timedelta

import pytest

from gryvia.accounting.metering import attempt_usage
from gryvia.accounting.rollups import roll_up
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.usage_history import Reading, UsageHistory
from gryvia.schema import kinds
from gryvia.schema.attempt import Outcome, Run
from gryvia.schema.cost import UsageRecord
from gryvia.schema.quota import Teams
from tests.support.world import at, running, teams

HOUR = 3600
HALF_LIFE = timedelta(hours=10)
PRICES = {"H100": 4.0, "T4": 1.0}
LAB = ("lab", False)


def job_on(gpu_type, name, start, end=None, *, gpus=2, namespace="lab"):
    job = running(name, "a", since=start, gpus=gpus, namespace=namespace)
    attempt = job.attempts[0]
    attempt.gpu_type = gpu_type
    if end is not None:
        attempt.released_at, attempt.outcome = at(end), Outcome.SUCCEEDED
        attempt.runs = [Run(start=at(start), end=at(end), pods=1, gpus=gpus)]
    return job


def stored(name, usage, namespace="lab"):
    metadata = {"name": name, "namespace": namespace}
    return UsageRecord.model_validate(kinds.USAGE_RECORD.manifest(metadata, spec=usage.to_json()))


def record_of(job, now=0):
    attempt = job.attempts[0]
    so_far = [Run(start=attempt.scheduled_at, end=at(now), pods=1, gpus=attempt.gpus)]
    return stored(job.name, attempt_usage(job, attempt, [], so_far), job.namespace)


def started_at(second):
    return UsageHistory(HALF_LIFE, at(second), at(second - 2 * HOUR))


def read(history, records, second):
    reading = Reading(history.fading, at(second - 2 * HOUR))
    for record in records:
        reading.take(record)
    history.adopt(reading)
    return history


def used(history, second, key=LAB, of=None):
    return history.shares(of or Teams(), PRICES).used(key, at(second))


@pytest.mark.parametrize("seed", range(5))
def test_restarts_repeats_and_deletions_change_nothing(seed):
    chance, now = random.Random(seed), 30 * HOUR
    truth, lived, jobs = FairShare(HALF_LIFE), started_at(0), []
    used(lived, 0)  # from here on, it is kept current change by change
    for number in range(40):
        gpu_type, start = chance.choice(list(PRICES)), chance.randrange(now - 1)
        end = chance.choice([None, chance.randrange(start + 1, now), now - 1])
        jobs.append(job_on(gpu_type, f"j{number}", start, end))
        truth.start(LAB, 2 * PRICES[gpu_type], at(start))
        lived.track_job(job_on(gpu_type, f"j{number}", start), False, at(start))
        if end:
            truth.stop(LAB, 2 * PRICES[gpu_type], at(end))
        for gone in (False, True, False):
            lived.track_job(jobs[-1], gone, at(end or start + 1))
    records = [record_of(job, now - 60) for job in jobs]
    kept = [job for job in jobs if job.active_attempt or chance.random() < 0.5]
    restarted = started_at(now)
    for job in kept[::2]:
        restarted.track_job(job, False, at(now))
    read(restarted, records, now)
    for job in kept[1::2]:
        restarted.track_job(job, False, at(now))

    expected = pytest.approx(truth.used(LAB, at(now)), rel=1e-5)
    assert used(lived, now) == expected
    assert used(restarted, now) == expected
    assert used(read(lived, records, now), now) == expected


@pytest.mark.parametrize("seed", range(5))
def test_folding_changes_no_share_and_keeps_no_ended_attempt(seed):
    chance, now = random.Random(seed), 10 * HOUR
    whole, folding, jobs = started_at(0), started_at(0), []
    for start in range(0, now - HOUR, HOUR // 4):
        end = start + chance.randrange(1, HOUR)
        jobs.append(job_on(chance.choice(list(PRICES)), f"j{start}", start, end))
        whole.track_job(jobs[-1], False, at(start))
        for job in jobs:  # as each rebuild tells of them all again
            folding.track_job(job, False, at(start))
        folding.fold(at(start - 600))
    folding.fold(at(now))

    expected = pytest.approx(used(whole, now))
    assert not folding._recent
    assert used(folding, now) == expected
    assert used(read(folding, map(record_of, jobs), now), now) == expected


def test_late_news_of_a_start_does_not_reopen_an_attempt_that_has_its_record():
    history = read(started_at(HOUR), [record_of(job_on("T4", "gone", 0, 60))], HOUR)
    before = used(history, HOUR)

    for gone in (False, True):
        history.track_job(job_on("T4", "gone", 0), gone, at(HOUR))

    assert used(history, HOUR) == before


def test_a_namespace_takes_its_past_to_its_team_at_the_prices_of_today():
    history = read(started_at(9 * HOUR), [record_of(job_on("H100", "old", 0, HOUR))], 9 * HOUR)
    alone = used(history, 9 * HOUR)

    assert used(history, 9 * HOUR, ("team", True), teams()) == alone > 0
    assert history.shares(Teams(), {"H100": 8}).used(LAB, at(9 * HOUR)) == pytest.approx(2 * alone)


def test_records_that_are_being_moved_or_rolled_up_count_once():
    now, record = 40 * HOUR, record_of(job_on("T4", "old", 0, HOUR))
    moved = record.spec.model_copy(update={"namespace": "lab"})
    (summed,) = roll_up([record], at(now))
    copies = [record, stored("lab.old", moved, "gryvia-system"), stored(summed.name, summed.usage)]

    once = used(read(started_at(now), [record], now), now)

    for records in (copies[:2], copies, copies[::-1], copies[2:]):
        assert used(read(started_at(now), records, now), now) == pytest.approx(once)


def test_a_pod_that_is_not_gryvias_counts_by_its_record_and_then_by_itself():
    job = job_on("T4", "notebook", 0, 5 * HOUR)
    usage = record_of(job).spec.model_copy(update={"unmanaged": True, "job_uid": None})
    history = started_at(4 * HOUR)
    history.track_pod("uid", ("lab", "T4"), 2, at(4 * HOUR))
    history.track_pod("uid", ("lab", "T4"), 0, at(5 * HOUR))
    read(history, [stored("pod-uid", usage)], 5 * HOUR)

    as_a_job = read(started_at(5 * HOUR), [record_of(job)], 5 * HOUR)
    assert used(history, 6 * HOUR) == pytest.approx(used(as_a_job, 6 * HOUR))

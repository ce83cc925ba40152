import copy

from gryvia.schema.compact import compact, compact_summary
from gryvia.schema.job import AIJob
from gryvia.schema.summary import JobSummary
from tests.support.manifests import job


def stored(**spec):
    return AIJob.model_validate(job(env=[{"name": "A", "value": "1"}], **spec))


def summary(**spec):
    return compact_summary(JobSummary.of(stored(**spec)))


def test_a_compact_job_says_the_same():
    plain, small = stored(), compact(stored())

    assert (small, small.to_json()) == (plain, plain.to_json())
    assert small.spec.env[0].model_fields_set is compact(stored()).spec.env[0].model_fields_set


def test_changing_a_copy_leaves_all_others_as_they_were():
    first, second = compact(stored()), compact(stored())

    first.spec.model_copy(update={"priority": 3})
    copy.copy(first.spec).suspend = True

    assert first.to_json() == second.to_json() == stored().to_json()


def test_only_equal_demands_are_shared():
    one = summary(gpus=1, timeout="1h")

    assert summary(gpus=1, timeout="1h", command=["other"]).demand is one.demand
    assert summary(gpus=2, timeout="1h").demand.gpus == 2
    assert summary(gpus=1, timeout="2h").demand.time_limit_seconds == 7200

from datetime import UTC, datetime, timedelta

import pytest

from gryvia.schema.provisioning import Provisioning, Supply

ASKED = datetime(2026, 4, 25, 19, 0, tzinfo=UTC)
GKE = {"AcceleratorType": "nvidia-a100-80gb", "SelectedZone": "us-central1-a", "NodePoolName": "p"}
ACCEPTED = ("Accepted", "True", "SuccessfullyQueued", "")
PROVISIONED = ("Provisioned", "True", "Provisioned", "")
EXHAUSTED = ("Provisioned", "False", "ResourcePoolExhausted", "Waiting for resources.")


def request(*conditions, details=GKE):
    keys = ("type", "status", "reason", "message")
    since = {"lastTransitionTime": "2026-04-25T19:00:10Z"}
    return {
        "metadata": {"name": "r", "creationTimestamp": "2026-04-25T19:00:00Z"},
        "spec": {"podSets": [{"count": 1}, {"count": 1}]},
        "status": {
            "conditions": [dict(zip(keys, each, strict=True)) | since for each in conditions],
            "provisioningClassDetails": details,
        },
    }


@pytest.mark.parametrize(
    ("conditions", "state", "news"),
    [
        ([], Supply.REQUESTED, "no autoscaler has taken that up yet"),
        ([ACCEPTED], Supply.WAITING, "not there yet in us-central1-a (SuccessfullyQueued)"),
        ([ACCEPTED, EXHAUSTED], Supply.WAITING, "pool exhausted in us-central1-a"),
        ([EXHAUSTED], Supply.WAITING, "pool exhausted in us-central1-a"),
        ([ACCEPTED, PROVISIONED], Supply.PROVISIONED, "provided in us-central1-a"),
        (
            [PROVISIONED, ("Failed", "False", "No", "")],
            Supply.PROVISIONED,
            "provided in us-central1-a",
        ),
        (
            [PROVISIONED, ("BookingExpired", "True", "Expired", "")],
            Supply.EXPIRED,
            "provided in us-central1-a, and the booking has expired",
        ),
        (
            [("BookingExpired", "True", "E", ""), ("CapacityRevoked", "True", "R", "Time is up.")],
            Supply.REVOKED,
            "the cloud takes them back (Time is up)",
        ),
        (
            [ACCEPTED, EXHAUSTED, ("Failed", "True", "Quota", "Out of\nquota.")],
            Supply.FAILED,
            "that failed in us-central1-a (Out of quota)",
        ),
    ],
)
def test_a_request_is_read_and_told(conditions, state, news):
    record = Provisioning.of_request(request(*conditions))
    assert (record.state, record.pool) == (state, "p")
    told = record.words(ASKED + timedelta(hours=23, minutes=40))
    assert told == f"2 × A100-80G requested from the cloud 23 h ago; {news}"


def test_a_request_without_a_status_takes_the_type_that_is_known():
    raw = request()
    del raw["status"]
    assert Provisioning.of_request(raw).words().startswith("2 nodes requested from the cloud;")
    assert Provisioning.of_request(raw, "H100").words().startswith("2 × H100 requested")


def test_the_longest_remarks_still_fit_a_status():
    long = "x" * 32_768
    raw = request(("Failed", "True", "R" * 1024, long), details={"SelectedZone": long})
    assert len(Provisioning.of_request(raw).words()) < 600

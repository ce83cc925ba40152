"""A run's files are read back as they were written, and a report claims no more than they show."""

from contextlib import closing
from random import Random

import pytest

from chaos.checker import report
from chaos.checker.evidence import Evidence
from chaos.checker.records import RecordsError, Source
from chaos.faults.schedule import draw
from chaos.load.jobs import mix
from chaos.rig.journals import Journals


@pytest.fixture
def journals(tmp_path):
    with closing(Journals(tmp_path)) as journals:
        journals.note(Source.ACTIONS, "began", seed=7, start_seconds=12)
        yield journals


def test_what_is_planted_stays_out_of_the_runs_own_records(journals, tmp_path):
    journals.branch(tmp_path / "planted")
    journals.note(Source.ACTIONS, "ended")

    assert [it["what"] for it in Source.ACTIONS.read(tmp_path)] == ["began"]
    assert [it["what"] for it in Source.ACTIONS.read(tmp_path / "planted")] == ["began", "ended"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read .*nodes.jsonl"),
        ('{"what": "header", "at": 1, "format": 2}', "is not of format 1"),
        ('{"what": "header", "at": 1, "format": 1}\n{"what": "sta', "Line 2 of .* is damaged"),
        ('{"what": "header", "at": 1, "format": 1}', "did not get to its end"),
    ],
)
def test_records_that_are_not_whole_are_refused(journals, tmp_path, text, message):
    Source.NODES.path(tmp_path).unlink()
    if text:
        Source.NODES.path(tmp_path).write_text(text)

    with pytest.raises(RecordsError, match=message):
        Evidence.read(tmp_path)


def test_a_run_that_showed_nothing_does_not_pass(journals, tmp_path, capsys):
    journals.note(Source.ACTIONS, "fault", target="nats", kind="paused", since=1, proof=None)
    journals.note(Source.ACTIONS, "ended", unanswered=[])

    assert not report.show(Evidence.read(tmp_path))

    shown = capsys.readouterr().out
    assert "Of 1 faults, 0 took effect" in shown
    assert shown.count("UNTRIED") == 8


def test_a_seed_fixes_the_jobs_and_faults_and_twenty_have_every_kind():
    assert mix(Random(1), 50) == mix(Random(1), 50) != mix(Random(2), 50)
    assert draw(Random(1), 20, 3) == draw(Random(1), 20, 3) != draw(Random(2), 20, 3)
    kinds = [{fault.kind for fault in draw(Random(1), count, 3)} for count in (20, 200)]
    assert kinds[0] == kinds[1]

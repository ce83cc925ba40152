from decimal import Decimal

import click
import pytest

from gryvia.cli.terminal import harmless, plain
from gryvia.cli.views.status import failed_log
from gryvia.cli.views.table import table
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB
from gryvia.wording import words


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[red]x[/red] :smile: Zoë", "[red]x[/red] :smile: Zoë"),
        ("one\n  two\tthree\n", "one two three"),
        ("a\x1b[2Jb\rc\x9b", r"a\x1b[2Jb\rc\x9b"),
        ("a\u202eb", r"a\u202eb"),
    ],
)
def test_text_stays_text(text, shown):
    assert plain(text) == shown


def test_a_log_keeps_colours_and_progress_bars_on_a_terminal_but_nothing_else():
    assert harmless(b"\x1b[31mred\x1b[0m\r50%\t\n") == b"\x1b[31mred\x1b[0m\r50%\t\n"
    assert harmless(b"\x1b]0;title\x07\x1b[2J") == rb"\x1b]0;title\x07\x1b[2J"


def test_columns_line_up_for_wide_characters_and_gaps():
    lines = table(["NAME", ">N", "NOTE"], [["模型", 10, None], ["a", 0, "x\ny"]])
    assert list(map(click.unstyle, lines)) == [
        "NAME    N   NOTE",
        "模型   10   -",
        "a       0   x y",
    ]


@pytest.mark.parametrize(
    ("costs", "unpriced", "shown"),
    [
        ({"USD": "1234.565"}, 0, "1,234.57 USD"),
        ({"USD": "0.000444"}, 0, "0.00044 USD"),
        ({"USD": "0"}, 0, "0.00 USD"),
        ({"USD": "1", "EUR": "2"}, 0, "2.00 EUR + 1.00 USD"),
        ({}, 3, "unpriced"),
        ({"USD": "1"}, 3, "1.00 USD + 3.00 GPU-hours unpriced"),
    ],
)
def test_money(costs, unpriced, shown):
    amounts = {currency: Decimal(amount) for currency, amount in costs.items()}
    assert words.money(amounts, Decimal(unpriced)) == shown


@pytest.mark.parametrize(("outcome", "blamed"), [("Failed", True), ("Disrupted", False)])
def test_a_rank_that_lost_its_node_is_not_said_to_have_failed(outcome, blamed):
    attempt = {
        "number": 1,
        "team": "t",
        "nodes": ["n"],
        "gpus": 1,
        "scheduledAt": "2026-03-01T00:00:00Z",
        "outcome": outcome,
        "failure": {"rank": 0, "reason": "Error"},
    }
    spec = {"type": "training", "image": "i", "gpus": 1}
    job = AIJob.model_validate(
        AI_JOB.manifest({"name": "a"}, spec=spec, status={"attempts": [attempt]})
    )
    assert bool(failed_log(job, "")) is blamed

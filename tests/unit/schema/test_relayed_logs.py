"""Copies of a log's end, and how a follower joins them."""

import random

import pytest

from gryvia.schema.relayed_logs import NO_STAMP, Line, decode, encode, sequel


def stamped(texts, first=0):
    return [Line(f"t{number}", text) for number, text in enumerate(texts, first)]


def saved(texts):
    return [Line(NO_STAMP, text) for text in texts]


def test_a_copy_keeps_the_end_within_its_size():
    lines = stamped(["first", "", " 10%\r 20% \x0b", "last"])
    assert decode(encode(lines, 1000)) == lines
    assert decode(encode(lines, 10)) == lines[-1:]
    assert encode(stamped(["é" * 50 + "end"]), 12) == "t0 ééend\n"


def test_copies_that_overlap_give_each_line_once_even_if_all_read_alike():
    rng, log = random.Random(0), stamped(["same"] * 300)
    shown, seen, end = [], [], 0
    while end < len(log):
        end += rng.randrange(20)
        copy = decode(encode(log[:end], 200))
        shown, seen = [*shown, *sequel(seen, copy)], copy
    assert shown == log


@pytest.mark.parametrize(
    ("seen", "now", "news"),
    [
        (stamped("ab"), stamped("ab", first=5), None),  # a gap, or another pod
        (stamped("bc"), saved("abcd"), "d"),
        (stamped("abc"), saved("bcde"), "de"),
        (stamped(["one", "two"]), saved(["ne", "two", "x"]), "x"),  # cut in mid-line
        (stamped("abcd"), saved("abc"), ""),  # saved before the pod's last words
        (stamped("aa"), saved("aaaa"), "aa"),
        (saved("abab"), saved("abab"), ""),
        (stamped("ab"), saved("xy"), None),
    ],
)
def test_what_follows(seen, now, news):
    found = sequel(seen, now)
    assert (None if found is None else "".join(line.text for line in found)) == news

"""Logs as a page shows them."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gryvia.client import InvalidError
from gryvia.console.pods import excerpts, terminal
from gryvia.console.pods.excerpts import Mark


def texts(excerpt):
    lines = re.findall("<div[^>]*>(.*?)</div>", excerpt.html)
    return [html.unescape(re.sub("<[^>]*>", "", line)) for line in lines]


def stamped(second, text):
    return f"2026-03-01T09:00:{second:02}.000000000Z {text}".encode()


@pytest.mark.parametrize(
    ("line", "spans"),
    [
        (b"plain\r\n", [("plain", "")]),
        (b"\x1b[1;31mbad\x1b[22m!\x1b[m ok\n", [("bad", "red bold"), ("!", "red"), (" ok", "")]),
        (b"\x1b[38;5;31ma\x1b[48;2;1;32;33mb", [("a", ""), ("b", "")]),
        (b" 1%|  |\r50%|# |\r\x1b[K   \r\n", [("50%|# |", "")]),
        (b"1/3\b\b\b2/3\b\b\b", [("2/3", "")]),
        (b"\x1b]8;;target\x07link\x1b]8;;\x1b\\\x1b[2A\x1b[?25l", [("link", "")]),
        ("a\u202eb\x00\x07\tc".encode(), [("ab\tc", "")]),
        (b"caf\xe9", [("caf\ufffd", "")]),
        (b"\n", []),
    ],
)
def test_a_line_looks_as_a_terminal_would_leave_it(line, spans):
    assert terminal.spans(line) == spans


def test_a_long_line_is_cut_and_says_so():
    start, note = terminal.spans(b"x" * 1_000_000)

    assert (len(start.text), "download" in note.text) == (terminal.MOST_CHARACTERS, True)


@given(st.lists(st.sampled_from([*"<>&\"'\r\b;m[]x1", "\x1b", "\x1b[", "\x1b[31m", "</div>"])))
def test_no_line_adds_markup(pieces):
    line = "".join(pieces).encode()
    for excerpt in (excerpts.after(Mark(), [line], 9), excerpts.matching("<", [line], 9)):
        own = r'</?(div|span|mark)( data-open| data-number="1"| class="[a-z ]+")?>'
        assert not re.search("[<>\"'\x1b]", re.sub(own, "", excerpt.html))


@given(st.lists(st.integers(0, 3), max_size=12), st.lists(st.integers(0, 12), max_size=4))
def test_following_gives_each_line_once_however_many_share_a_time(seconds, lengths):
    log = [stamped(second, f"{n}\n") for n, second in enumerate(sorted(seconds))]
    mark, seen = Mark(), []
    for length in [*sorted(lengths), len(log)]:
        excerpt = excerpts.after(Mark.parse(str(mark)), log[:length], 100)
        mark, seen = excerpt.mark, seen + texts(excerpt)

    assert seen == [str(n) for n in range(len(log))]


def test_a_line_without_an_end_comes_again():
    first = excerpts.after(Mark(), [stamped(1, "a\n"), stamped(1, "10%")], 100)
    second = excerpts.after(first.mark, [stamped(1, "a\n"), stamped(1, "10%\r100%\n")], 100)

    assert first.html == "<div>a</div><div data-open>10%</div>"
    assert second.html == "<div>100%</div>"


def test_a_search_is_for_the_words_that_are_seen_and_keeps_the_last_matches():
    log = [b"a.b 1\n", b"axb\n", b"A\x1b[31m.B\x1b[0m 2\n", b"a.b\rgone\n", b"3 a.b\n"]

    excerpt = excerpts.matching("a.b", log, 2)

    assert (excerpt.found, texts(excerpt)) == (3, ["A.B 2", "3 a.b"])
    assert excerpt.html.startswith('<div data-number="3"><mark>A.B</mark>')


@pytest.mark.parametrize("text", ["", "soon,1", "2026-03-01T09:00:00Z", "0001-01-01T00:00+09:00,1"])
def test_a_wrong_mark_is_refused(text):
    with pytest.raises(InvalidError):
        Mark.parse(text)

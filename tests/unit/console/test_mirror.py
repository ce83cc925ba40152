"""A mirror whose first listing comes in parts."""

import threading
from contextlib import closing

import pytest

from gryvia.client import ForbiddenError
from gryvia.console.mirror import Mirror, Source
from gryvia.schema.kinds import AI_JOB

UIDS = Source(AI_JOB, lambda raw: raw["metadata"]["uid"])


class TwoPages:
    """An API server that holds its second page back until told, or then refuses it."""

    def __init__(self, refusal=None):
        self.may_go_on, self._refusal = threading.Event(), refusal

    def pages(self, *_, **__):
        yield {"items": [{"metadata": {"uid": "a"}}], "metadata": {"continue": "more"}}
        self.may_go_on.wait()
        if self._refusal:
            raise self._refusal
        # Without a version there is no watch.
        yield {"items": [{"metadata": {"uid": "b"}}], "metadata": {"resourceVersion": ""}}


def test_it_tells_how_far_it_is_until_it_has_all():
    api = TwoPages()
    with closing(Mirror(api, UIDS, None)) as mirror:
        assert mirror.read_so_far() == 1
        api.may_go_on.set()
        assert (mirror.items(), mirror.read_so_far()) == (["a", "b"], None)


def test_a_listing_that_breaks_off_is_no_longer_under_way_and_gives_no_part():
    api = TwoPages(ForbiddenError("no longer"))
    api.may_go_on.set()
    with closing(Mirror(api, UIDS, None)) as mirror:
        with pytest.raises(ForbiddenError):
            mirror.items()
        assert mirror.read_so_far() is None

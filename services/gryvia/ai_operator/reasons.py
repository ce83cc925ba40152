"""Tells waiting jobs why they wait, a few lanes at a time, so that no start waits for that."""

import time
from collections.abc import Callable, Iterable

from gryvia.scheduling.explain import Blocked
from gryvia.scheduling.line import Lane, LaneKey
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner

SECONDS_A_PASS = 0.02


class Reasons:
    """Jobs behind a lane's head share one reason, and are looked at only when that changes."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._newcomers: dict[LaneKey, set[str]] = {}
        self._round: list[LaneKey] = []
        self._is_outdated = False
        self._told: dict[LaneKey, tuple[str, Blocked | None]] = {}
        """By lane: its head, and what the others were told."""

    @property
    def is_behind(self) -> bool:
        return bool(self._newcomers or self._round or self._is_outdated)

    def outdate(self, newcomers: Iterable[str]) -> None:
        self._is_outdated = True
        for uid in newcomers:
            if (lane := self._planner.line.lane_of(uid)) and lane.key.is_admitted:
                self._newcomers.setdefault(lane.key, set()).add(uid)

    def catch_up(self, moment: Moment, tell: Callable[[str, Blocked], None]) -> None:
        """Call it straight after a decision, when none of the jobs in line could start."""
        line, deadline = self._planner.line, time.perf_counter() + SECONDS_A_PASS
        if self._is_outdated and not self._round:
            keys = [lane.key for lane in line if lane.key.is_admitted]
            self._told = {key: self._told[key] for key in keys if key in self._told}
            self._round = [key for key in keys if key not in self._newcomers]
            self._is_outdated = False
        while self._newcomers or self._round:
            key = next(iter(self._newcomers), None) or self._round.pop()
            newcomers = self._newcomers.pop(key, set())
            if lane := line.lane(key):
                self._explain(lane, newcomers, moment, tell)
            if time.perf_counter() > deadline:
                return

    def _explain(
        self, lane: Lane, newcomers: set[str], moment: Moment, tell: Callable[[str, Blocked], None]
    ) -> None:
        planner, head, behind = self._planner, lane.head, None
        former_head, before = self._told.get(lane.key, (head.uid, None))
        if len(lane.jobs) > 1:
            behind = planner.explain(lane.jobs[1], moment, first=False)
            untold = [it.uid for it in lane.jobs] if behind != before else [former_head, *newcomers]
            for uid in untold:
                if uid != head.uid and planner.line.lane_of(uid) is lane:
                    tell(uid, behind)
        tell(head.uid, planner.explain(head, moment))
        self._told[lane.key] = head.uid, behind

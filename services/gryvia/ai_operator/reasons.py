"""Tells waiting jobs why they wait, a few lanes at a time, so that no start waits for that."""

import time
from collections.abc import Callable, Iterable

from gryvia.runtime.pace import Pace
from gryvia.scheduling.explain import Blocked
from gryvia.scheduling.line import LaneKey
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner

SECONDS_A_PASS = 0.02
SHARE_OF_TIME = 0.05
"""For the rounds that look at every lane again. A newcomer is told at once."""

Tell = Callable[[str, Blocked], None]


class Reasons:
    """Jobs behind a lane's head share one reason, and are looked at only when that changes."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._pace = Pace(SHARE_OF_TIME)
        self._newcomers: dict[LaneKey, set[str]] = {}
        self._round: list[LaneKey] = []
        self._is_outdated = False
        self._told: dict[LaneKey, tuple[str, Blocked | None]] = {}
        """By lane: its head, and what the others were told."""

    @property
    def is_behind(self) -> bool:
        return bool(self._newcomers or self._round or self._is_outdated)

    @property
    def seconds_to_rest(self) -> float:
        return 0 if self._newcomers else self._pace.seconds_to_rest

    def outdate(self, newcomers: Iterable[str]) -> None:
        self._is_outdated = True
        for uid in newcomers:
            if (lane := self._planner.line.lane_of(uid)) and lane.key.is_admitted:
                self._newcomers.setdefault(lane.key, set()).add(uid)

    def catch_up(self, moment: Moment, tell: Tell) -> None:
        """Call it straight after a decision, when none of the jobs in line could start."""
        deadline = time.perf_counter() + SECONDS_A_PASS
        while self._newcomers:
            self._greet(next(iter(self._newcomers)), moment, tell)
            if time.perf_counter() > deadline:
                return
        if self._pace.seconds_to_rest:
            return
        with self._pace.working():
            if self._is_outdated and not self._round:
                self._begin_round()
            while self._round:
                self._explain(self._round.pop(), moment, tell)
                if time.perf_counter() > deadline:
                    return

    def _begin_round(self) -> None:
        self._round = [lane.key for lane in self._planner.line if lane.key.is_admitted]
        self._told = {key: self._told[key] for key in self._round if key in self._told}
        self._is_outdated = False

    def _greet(self, key: LaneKey, moment: Moment, tell: Tell) -> None:
        """Those that join behind a lane's head are told what the others there were."""
        line, (head, behind) = self._planner.line, self._told.get(key, ("", None))
        lane = line.lane(key)
        if not (lane and behind and lane.head.uid == head and head not in self._newcomers[key]):
            self._explain(key, moment, tell)
            return
        for uid in self._newcomers.pop(key):
            if line.lane_of(uid) is lane:
                tell(uid, behind)

    def _explain(self, key: LaneKey, moment: Moment, tell: Tell) -> None:
        newcomers = self._newcomers.pop(key, set())
        if not (lane := self._planner.line.lane(key)):
            return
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

"""Which of a pool's nodes are kept for which job.

Nodes arrive one by one, and few autoscalers say for which request. So a new node is kept from
everyone, its likely owner included, until some request is said to be fulfilled.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from gryvia.scheduling.pools import Kept


class Member(NamedTuple):
    """A node that a pool has now."""

    name: str
    created: datetime | None = None
    is_busy: bool = False
    was_used: bool = False
    is_leaving: bool = False
    stays_busy: bool = False
    """Whether a job runs there that never ends."""
    request: str | None = None
    """What it came for, if its cloud says."""


class Claim(NamedTuple):
    """A job's need of a pool's nodes."""

    uid: str
    nodes: int
    asked: datetime | None
    """None for the job that asks next, once the pool has room."""
    is_provided: bool = False
    named: frozenset[str] = frozenset()
    """The nodes that are known to be its own."""


def share_out(
    max_nodes: int, members: Sequence[Member], claims: Iterable[Claim]
) -> dict[str, frozenset[str]]:
    """By uid. The claims that are fulfilled choose first, and the others in the order given."""
    claims = sorted(claims, key=lambda claim: not claim.is_provided)
    shares = {claim.uid: claim.named for claim in claims}
    named = frozenset[str]().union(*shares.values())
    left = {it.name: it for it in members if not (it.name in named or it.is_leaving)}
    headroom = max(0, max_nodes - len(members))

    def give(claim: Claim, candidates: Iterable[Member], but: int = 0) -> None:
        lacking = max(0, claim.nodes - len(shares[claim.uid]) - but)
        chosen = [member.name for member in islice(candidates, lacking)]
        shares[claim.uid] |= {left.pop(name).name for name in chosen}

    for claim in claims:
        if claim.is_provided and claim.named:
            continue
        give(claim, (it for it in left.values() if _is_new_to(claim, it)))
        if claim.is_provided:  # an autoscaler counts what is idle towards a request
            give(claim, (it for it in left.values() if not (it.is_busy or it.request)))
            continue
        # What the pool cannot grow by must come from the nodes that it has, as they fall free.
        coming = min(headroom, max(0, claim.nodes - len(shares[claim.uid])))
        headroom -= coming
        passing = (it for it in left.values() if not it.stays_busy)
        give(claim, sorted(passing, key=lambda it: it.is_busy), but=coming)
    return shares


def kept(
    members: Sequence[Member], claims: Collection[Claim], shares: Mapping[str, frozenset[str]]
) -> Kept:
    closed = frozenset(it.name for it in members if it.is_leaving).union(*shares.values())
    # A cloud that names a request's nodes also holds the pods that consume it to those.
    unnamed = frozenset(it.name for it in members if not it.request)
    spare = frozenset(it.name for it in members) - closed

    def open_to(claim: Claim) -> frozenset[str]:
        if not claim.asked:
            return shares[claim.uid] | spare
        return claim.named or (shares[claim.uid] | spare) & unnamed

    ready = (claim for claim in claims if claim.is_provided or not claim.asked)
    return Kept(closed, {claim.uid: open_to(claim) for claim in ready})


def _is_new_to(claim: Claim, member: Member) -> bool:
    if not (claim.asked and member.created) or member.was_used or member.is_busy:
        return False
    return member.created >= claim.asked.replace(microsecond=0)  # a node tells whole seconds

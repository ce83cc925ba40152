"""How a request for nodes stands, by what can be seen of it."""

from collections.abc import Collection
from typing import NamedTuple, Self

from gryvia.ai_operator.pools.asks import PROVIDED
from gryvia.schema.kinds import Json
from gryvia.schema.pod import Pod
from gryvia.schema.provisioning import Provisioning, Supply, details_of
from gryvia.schema.words import clipped, count

GKE_REQUEST_LABEL = "autoscaling.gke.io/provisioning-request"
"""On a node: the `ResizeRequestName` of the request that it came for."""


class Answer(NamedTuple):
    word: Provisioning
    """Of which only the state and its explanation count."""
    nodes: frozenset[str] = frozenset()
    """Those that its placeholders are on."""
    node_label: str | None = None
    """What its nodes have for `GKE_REQUEST_LABEL`."""

    @classmethod
    def of_request(cls, raw: Json) -> Self:
        label = details_of(raw).get("resizerequestname")
        return cls(Provisioning.of_request(raw), node_label=label)


def of_placeholders(record: Provisioning, pods: Collection[Pod], wanted: int) -> Answer:
    nodes = [pod.node for pod in pods if pod.node]
    if len(nodes) >= wanted:
        return Answer(_word(record, Supply.PROVISIONED), frozenset(nodes))
    message = f"{len(nodes)} of {count(wanted, 'placeholder pod')} placed"
    if not pods:
        message = f"no placeholder pod exists; see the events of the Job {record.name}-0"
    return Answer(_word(record, Supply.WAITING, message), frozenset(nodes))


def of_refusal(record: Provisioning, cause: str) -> Answer:
    return Answer(_word(record, Supply.FAILED, clipped(cause)[:300]))


def of_silence(record: Provisioning) -> Answer | None:
    """The request does not exist. It is made again, unless its nodes have come already."""
    return Answer(_word(record, Supply.EXPIRED)) if record.state in PROVIDED else None


def _word(record: Provisioning, state: Supply, message: str | None = None) -> Provisioning:
    news = {"state": state, "message": message, "since": None, "reason": None}
    return record.model_copy(update=news)

"""A durable subscription's state."""

from gryvia.cli.views.table import Cell, Coloured, table
from gryvia.schema.subjects import ALL_NAMESPACES
from gryvia.schema.subscriptions import SubscriptionState
from gryvia.schema.words import count
from gryvia.wording import words


def listing(state: SubscriptionState) -> list[str]:
    scope = "all" if state.scope == ALL_NAMESPACES else state.scope
    gap = state.gap and Coloured(state.gap, "yellow")
    row: list[Cell] = [state.name, scope, _start(state), state.waiting, gap]
    return table(["NAME", "NAMESPACE", "SINCE", "WAITING", "GAP"], [row])


def opening(state: SubscriptionState, origin: str, *, is_new: bool) -> str:
    whose = "all namespaces" if state.scope == ALL_NAMESPACES else f'"{state.scope}"'
    how = f"is new, and starts at {_start(state)}" if is_new else "goes on from its position"
    return (
        f'Forwarding the events of {whose} to {origin}. The subscription "{state.name}" {how},'
        f" with {count(state.waiting, 'event')} waiting."
    )


def _start(state: SubscriptionState) -> str:
    return words.clock(state.since) if state.since else "the beginning"

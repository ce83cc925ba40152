"""A durable subscription to events. It needs a credential for the bus, and no kubeconfig."""

import asyncio
import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, Self, TypeVar

from nats.aio.client import Client as Nats
from nats.aio.msg import Msg
from pydantic import ValidationError

from gryvia.access.credentials import Role
from gryvia.client import errors
from gryvia.client.bus import REPLY_SECONDS, Bus
from gryvia.client.bus_connection import user_in
from gryvia.client.discovery import BusEndpoint
from gryvia.client.jobs import checked_name
from gryvia.kubeconfig.contexts import BUS_VARIABLE
from gryvia.schema import subjects
from gryvia.schema.budget_events import BudgetEvent
from gryvia.schema.commands import Refusal
from gryvia.schema.events import CloudEvent, Event
from gryvia.schema.subscriptions import (
    Gap,
    SubscriptionReply,
    SubscriptionRequest,
    SubscriptionState,
)

PULL_SECONDS = 2
REVIEW_SECONDS = 60
"""How often the ai-operator is asked about gaps while all goes well."""
RETRY_SECONDS = 0.5
REFUSALS_BELIEVED = 3
"""NATS also refuses whoever is just signing in when it reloads its accounts."""
NOTHING_CAME = "408"
ACK = b"+ACK"

E = TypeVar("E", bound=CloudEvent)
Start = Literal["now", "beginning"] | datetime | timedelta

_log = logging.getLogger("gryvia")
_GAPS = {
    Gap.STREAM_LOST: "the event stream was lost. What the jobs still record comes again, so expect"
    " duplicates; the rest, such as the events of deleted jobs, is missing",
    Gap.EXPIRED: "it had expired. It goes on with the oldest event that the stream has for it",
    Gap.RETENTION: "the stream has dropped events that it had not reached yet",
}
_ERRORS: dict[Refusal | None, type[errors.GryviaError]] = {
    Refusal.INVALID: errors.InvalidError,
    Refusal.NOT_FOUND: errors.NotFoundError,
    Refusal.FORBIDDEN: errors.ForbiddenError,
}


@dataclass
class Delivery:
    """An event that is yours until you call `ack` or `retry`. No later one comes before then."""

    id: str
    subject: str
    body: bytes = field(repr=False)
    """The CloudEvent as it was published."""
    attempt: int
    """Counts from 1, across restarts."""
    _send: Callable[[bytes], None] = field(repr=False)
    outcome: Literal["ack", "retry"] | None = None

    def __str__(self) -> str:
        _, _, namespace, job, kind = self.subject.split(".")
        return f"{kind} of {namespace}/{job}"

    @property
    def type(self) -> str:
        """Such as `failed`."""
        return subjects.type_of(self.subject)

    @property
    def is_of_a_job(self) -> bool:
        """A subscription to all namespaces gets those of budgets too."""
        return self.subject.startswith(subjects.ALL_EVENTS.removesuffix(">"))

    @property
    def event(self) -> Event:
        return _parsed(self, Event)

    @property
    def budget_event(self) -> BudgetEvent:
        return _parsed(self, BudgetEvent)

    def ack(self) -> None:
        self.outcome = "ack"
        self._send(ACK)

    def retry(self, *, after: float = 0) -> None:
        """Have the event come again, this many seconds from now."""
        self.outcome = "retry"
        self._send(b'-NAK {"delay":%d}' % (after * 1e9) if after > 0 else b"-NAK")


class Subscription:
    """The events of a namespace, or of `ALL_NAMESPACES`, in the stream's order and at least once.

    Reading waits out any outage, and says so to `notify`, as it does of gaps. It raises
    CredentialError when the credential is revoked, and NotFoundError when someone deletes it.
    """

    def __init__(
        self,
        scope: str,
        name: str | None = None,
        *,
        start: Start = "now",
        url: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        notify: errors.Notify = _log.warning,
    ) -> None:
        url = url or os.environ.get(BUS_VARIABLE)
        if not url:
            raise errors.ConfigError(
                f"set {BUS_VARIABLE} to what `gryvia access grant --subscriber NAME` printed"
            )
        self.scope = scope if scope == subjects.ALL_NAMESPACES else checked_name("namespace", scope)
        self.name = checked_name("subscription", _subscriber_in(url) if name is None else name)
        self.is_new = False
        """Whether `open` created it, and so `start` had an effect."""
        self._opening = _opening(start)
        self._notify = notify
        self._bus = Bus(BusEndpoint.configured(url, ca_file))
        self._is_open = False
        self._gap_told: Gap | None = None
        self._review_at = 0.0
        self._outage: str | None = None
        self._last: Delivery | None = None
        self._is_stopped = False

    def __str__(self) -> str:
        where = "all namespaces" if self.scope == subjects.ALL_NAMESPACES else f'"{self.scope}"'
        return f'the subscription "{self.name}" to {where}'

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event]:
        """Jobs' events. Each is acknowledged when the next is asked for."""
        for delivery in self.deliveries():
            if delivery.is_of_a_job:
                yield delivery.event
            delivery.ack()

    def open(self) -> SubscriptionState:
        """Create it unless it exists. Reading does this by itself."""
        reply = self._ask(self._opening)
        self._is_open, self.is_new = True, self.is_new or bool(reply.created)
        return self._take_note(_state_in(reply))

    def state(self) -> SubscriptionState:
        return _state_in(self._ask(SubscriptionRequest(action="show")))

    def delete(self) -> None:
        self._ask(SubscriptionRequest(action="delete"))

    def deliveries(self) -> Iterator[Delivery]:
        """Each event, until `stop`. One that is neither acknowledged nor put off comes again."""
        self._give_back()
        refusals = 0
        while not self._is_stopped:
            try:
                delivery = self._next()
            except errors.CredentialError as error:
                if (refusals := refusals + 1) < REFUSALS_BELIEVED:
                    time.sleep(RETRY_SECONDS)
                    continue
                raise errors.CredentialError(
                    f"{error}: they are wrong, or were revoked or replaced. The position of {self}"
                    " is kept for whoever gets its next credential from `gryvia access`."
                ) from None
            except errors.UnavailableError as error:
                self._endure(str(error))
                continue
            refusals = 0
            if self._outage:
                self._outage = None
                self._notify("events can be read again.")
            if delivery and self._is_due(delivery):
                yield delivery

    def stop(self) -> None:
        """End the reading after the event in hand. Safe in a signal handler or another thread."""
        self._is_stopped = True

    def close(self) -> None:
        with suppress(errors.GryviaError):
            self._give_back()
        self._bus.close()

    def _next(self) -> Delivery | None:
        if not self._is_open:
            self.open()
        elif time.monotonic() >= self._review_at:
            self._take_note(self.state())
        request = json.dumps({"batch": 1, "expires": PULL_SECONDS * 10**9}).encode()
        subject = subjects.pull(subjects.consumer(self.scope, self.name))
        message = self._to_consumer(subject, request)
        if not (message and message.reply):
            if not (message and (message.headers or {}).get("Status") == NOTHING_CAME):
                self._review_at = 0  # the consumer may be gone
                time.sleep(RETRY_SECONDS)
            return None
        if message.metadata.sequence.consumer == 1:  # perhaps of a consumer that was made anew
            self._take_note(self.state())
        return self._delivery_of(message)

    def _to_consumer(self, subject: str, payload: bytes) -> Msg | None:
        return self._bus.run(subject, lambda bus: _request(bus, subject, payload))

    def _delivery_of(self, message: Msg) -> Delivery:
        def send(verdict: bytes) -> None:
            if verdict == ACK:
                self._gap_told = None  # any gap after this event is another one
            # If this is lost the event comes again, and `_is_due` knows it.
            with suppress(errors.UnavailableError):
                self._to_consumer(message.reply, verdict)

        facts = message.metadata
        event_id = (message.headers or {}).get("Nats-Msg-Id") or str(facts.sequence.stream)
        return Delivery(event_id, message.subject, message.data, facts.num_delivered, send)

    def _is_due(self, delivery: Delivery) -> bool:
        last, self._last = self._last, delivery
        if last and last.id == delivery.id and last.outcome == "ack":
            delivery.ack()
            return False
        if last and last.id != delivery.id and last.outcome == "retry":
            self._notify(
                f"{last} (id {last.id}) did not come again: the stream has dropped it,"
                " or another reader of this subscription took it."
            )
        return True

    def _give_back(self) -> None:
        if self._last and not self._last.outcome:
            self._last.retry()

    def _take_note(self, state: SubscriptionState) -> SubscriptionState:
        if state.gap and state.gap is not self._gap_told:
            self._notify(f"{self} may have a gap: {_GAPS[state.gap]}.")
        self._gap_told, self._review_at = state.gap, time.monotonic() + REVIEW_SECONDS
        return state

    def _endure(self, outage: str) -> None:
        if outage != self._outage:
            self._notify(f"{outage}. Waiting for it.")
        self._outage, self._review_at = outage, 0
        time.sleep(RETRY_SECONDS)

    def _ask(self, request: SubscriptionRequest) -> SubscriptionReply:
        subject = subjects.subscription(self.scope, self.name)
        reply = self._bus.ask(subject, request, SubscriptionReply)
        if not reply.ok:
            raise _ERRORS.get(reply.error, errors.UnavailableError)(reply.message or "refused")
        return reply


async def _request(bus: Nats, subject: str, payload: bytes) -> Msg | None:
    # An event comes under its own subject, so only an inbox of its own can tell it.
    answer = asyncio.create_task(bus.request(subject, payload, REPLY_SECONDS, old_style=True))
    while bus.is_connected and not answer.done():  # or it would outwait a closed connection
        await asyncio.wait([answer], timeout=0.1)
    return None if answer.cancel() or answer.exception() else answer.result()


def _parsed(delivery: Delivery, model: type[E]) -> E:
    try:
        return model.model_validate_json(delivery.body)
    except ValidationError:
        problem = f"this version cannot read the event {delivery.id}; upgrade Gryvia here"
        raise errors.UnreadableError(problem) from None


def _subscriber_in(url: str) -> str:
    role, _, name = user_in(url).partition("-")
    if role == Role.SUBSCRIBER:
        return name
    raise errors.InvalidError("name the subscription, since the credential is not a subscriber's")


def _opening(start: Start) -> SubscriptionRequest:
    if isinstance(start, timedelta):
        start = datetime.now(UTC) - start
    if isinstance(start, datetime):
        return SubscriptionRequest(action="open", since=start.astimezone(UTC))
    if start not in ("now", "beginning"):
        raise errors.InvalidError('start is "now", "beginning", a datetime or a timedelta')
    return SubscriptionRequest(action="open", start=start)


def _state_in(reply: SubscriptionReply) -> SubscriptionState:
    if not reply.subscription:
        raise errors.UnavailableError("the ai-operator's answer lacks the subscription")
    return reply.subscription

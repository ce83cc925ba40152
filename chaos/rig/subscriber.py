"""An outside tool with a durable subscription, which writes down all that it gets and is told."""

import asyncio
import json
from functools import partial

from chaos.checker.records import Source
from chaos.rig.journals import Journals
from gryvia.access.credentials import Credential, Role
from gryvia.client.subscriptions import Delivery, Subscription
from gryvia.schema.subjects import ALL_NAMESPACES

CREDENTIAL = Credential(role=Role.SUBSCRIBER, name="witness")


class Subscriber:
    def __init__(self, url: str, journals: Journals) -> None:
        self.heard: set[str] = set()
        self._note = partial(journals.note, Source.SUBSCRIBER)
        self._subscription = Subscription(
            ALL_NAMESPACES, start="beginning", url=url, notify=self._on_notice
        )

    async def run(self) -> None:
        try:
            await asyncio.to_thread(self._read)
        finally:
            self._subscription.stop()

    def _read(self) -> None:
        with self._subscription:
            for delivery in self._subscription.deliveries():
                self._on_delivery(delivery)
                delivery.ack()

    def _on_notice(self, text: str) -> None:
        self._note("gap" if "may have a gap" in text else "notice", text=text)

    def _on_delivery(self, delivery: Delivery) -> None:
        try:
            event = json.loads(delivery.body)
            data = {key: event["data"].get(key) for key in ("uid", "slice", "number", "attempt")}
            facts = {key: event[key] for key in ("id", "type", "time")}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self._note("unreadable", subject=delivery.subject, message=delivery.id)
        else:
            self._note("event", subject=delivery.subject, **facts, **data)
            self.heard.add(event["id"])

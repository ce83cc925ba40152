"""What a subscriber that stops reading loses, and what it costs the publishers.

docs/figures.md has the figures.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import nats

from gryvia.client.subscriptions import Subscription
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import UpOptions
from gryvia.schema import subjects
from gryvia.schema.names import Service

NAMESPACE = "default"
SUBJECT = subjects.event(NAMESPACE, "benchmark", "metered")  # a type that the ai-operator skips
CAUGHT_UP = 5000


async def publish(url: str, events: int, size: int) -> str:
    """One at a time, each confirmed by the stream, as a service publishes one job's events."""
    longest, began = 0.0, time.perf_counter()
    async with await nats.connect(url) as client:
        stream = client.jetstream(timeout=60)
        for _ in range(events):
            sent = time.perf_counter()
            await stream.publish(SUBJECT, b" " * size)
            longest = max(longest, time.perf_counter() - sent)
    seconds = time.perf_counter() - began
    return f"published in {seconds:.1f} s, the slowest in {longest * 1000:.0f} ms"


@contextmanager
def frozen_subscriber(url: str) -> Iterator[socket.socket]:
    """A bare socket, since a client library would go on reading into a buffer of its own."""
    server = urlsplit(url)
    login = json.dumps({"user": server.username, "pass": server.password, "verbose": False})
    with socket.create_connection((server.hostname, server.port or 4222)) as connection:
        connection.sendall(f"CONNECT {login}\r\nSUB {SUBJECT} 1\r\nPING\r\n".encode())
        heard = b""
        while b"PONG" not in heard:
            heard += connection.recv(4096)
        yield connection


def thaw(connection: socket.socket) -> str:
    connection.settimeout(2)
    chunks, fate = [], "was disconnected"
    try:
        while chunk := connection.recv(2**20):
            chunks.append(chunk)
    except TimeoutError:
        fate = "stayed connected"
    except ConnectionError:
        pass
    return f"it got {b''.join(chunks).count(b'MSG ')} and {fate}"


def catch_up(subscription: Subscription) -> str:
    waiting, began = subscription.state().waiting, time.perf_counter()
    for delivery in islice(subscription.deliveries(), min(waiting, CAUGHT_UP)):
        delivery.ack()
    rate = min(waiting, CAUGHT_UP) / (time.perf_counter() - began)
    return f"{waiting} waited for it, and it read {rate:.0f} a second"


def measure(cluster: LocalCluster, events: int, size: int) -> None:
    admin = cluster.env()["GRYVIA_NATS_URL"]
    grant = f"-m gryvia.cli access grant --subscriber benchmark -n {NAMESPACE}"
    url = subprocess.check_output(
        [sys.executable, *grant.split()], env=os.environ | cluster.env(), text=True
    ).strip()
    print(f"No subscriber: {asyncio.run(publish(admin, events, size))}")
    with frozen_subscriber(url) as connection:
        print(f"Live: {asyncio.run(publish(admin, events, size))}; {thaw(connection)}")
    with Subscription(NAMESPACE, url=url) as subscription:
        subscription.open()
        print(f"Durable: {asyncio.run(publish(admin, events, size))}; {catch_up(subscription)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=60_000, help="events in each burst")
    parser.add_argument("--bytes", type=int, default=1500, help="the size of each")
    options = parser.parse_args()
    if min(options.events, options.bytes) < 1:
        parser.error("each number must be at least 1")
    with tempfile.TemporaryDirectory() as home:
        cluster = LocalCluster(Path(home))
        try:
            cluster.up(UpOptions(nodes=["none"], services=[Service.AI_OPERATOR]))
            measure(cluster, options.events, options.bytes)
        finally:
            cluster.down(purge=True)


if __name__ == "__main__":
    main()

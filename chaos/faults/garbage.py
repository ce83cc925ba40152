"""Messages that no part of Gryvia would send, on every kind of subject that one listens to."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

import nats.errors

from chaos.load.jobs import Script, job
from chaos.rig.assembly import Rig
from chaos.rig.waiting import until
from gryvia.local.state import LOOPBACK
from gryvia.runtime.tasks import run_together
from gryvia.schema import subjects
from gryvia.schema.kinds import Json

_NAMESPACE = "vision"
_NONSENSE = (
    b"",
    b"null",
    b"[]",
    b'{"specversion": "1.0", "id": "cut short',
    b'{"version": 99, "key": 5, "job": [], "name": {}, "data": {"number": -1}}',
    b'{"key": "k", "job": {"kind": "GryviaAIJob", "metadata": 7, "spec": {"gpus": 1e999}}}',
    b"[" * 50_000,
)


async def send_garbage(rig: Rig, _target: str, seconds: float) -> Json | None:
    return await _send(rig, [*_NONSENSE, Random(seconds).randbytes(512)])


async def send_oversized(rig: Rig, _target: str, _seconds: float) -> Json | None:
    """As large as NATS allows, which is twice what Gryvia does, and then larger."""
    limit = rig.bus.client.max_payload
    huge = job(_NAMESPACE, "oversized", Script(1), model="x" * (limit - 4096))
    answers = await _send(rig, [json.dumps({"key": "oversized", "job": huge}).encode()])
    return answers if await _is_cut_off(rig, limit + 1) else None


async def _send(rig: Rig, bodies: Sequence[bytes]) -> Json:
    """Each body to each subject, until it is stored or answered. A listener may be down."""
    answers: Counter[str] = Counter()

    async def arrives(subject: str, body: bytes) -> bool:
        try:
            reply = json.loads((await rig.bus.client.request(subject, body, timeout=5)).data)
        except nats.errors.Error:
            await asyncio.sleep(1)
            return False
        answers["stored" if "seq" in reply else "answered" if reply.get("ok") else "refused"] += 1
        return True

    async def send_all(subject: str) -> None:
        for body in bodies:
            await until(partial(arrives, subject, body), f"{subject} to answer {body[:40]!r}")

    await rig.bus.stream()
    await run_together(*map(send_all, _subjects(rig)))
    return dict(answers)


def _subjects(rig: Rig) -> Iterator[str]:
    # Under a real job's name, garbage is also what a service finds when it asks for its last event.
    victim = next(reversed(rig.witness.jobs.values()))["metadata"]
    for kind in ("submitted", "admitted", "released", "deleted"):
        yield subjects.event(victim["namespace"], victim["name"], kind)
    yield "gryvia.events.too-short"
    yield subjects.cluster_event("budgets", "robotics", "exceeded")
    yield subjects.command(_NAMESPACE, "submit")
    yield subjects.command(_NAMESPACE, "cancel")
    yield subjects.query(_NAMESPACE, "replay")
    yield from (subjects.query(_NAMESPACE, question) for question in subjects.QUESTIONS)
    yield subjects.subscription(_NAMESPACE, "garbage")


async def _is_cut_off(rig: Rig, size: int) -> bool:
    """A client library would not send this."""
    reader, writer = await asyncio.open_connection(LOOPBACK, rig.servers.ports[0])
    login = {"user": rig.servers.admin.user, "pass": rig.servers.admin.password}
    subject = subjects.command(_NAMESPACE, "submit")
    writer.write(f"CONNECT {json.dumps(login)}\r\nPUB {subject} {size}\r\n".encode())
    try:
        return b"Maximum Payload Violation" in await asyncio.wait_for(reader.read(), 10)
    except OSError:
        return False
    finally:
        writer.close()

"""Records the API server's history from its etcd.

A watch on the API server expires when that restarts, and skips what was written meanwhile. One on
etcd misses nothing, and has all kinds in one order.
"""

import asyncio
import json
import time
from base64 import b64decode, b64encode
from collections import defaultdict

import aiohttp

from chaos.checker.records import Source
from chaos.rig.control_plane import ControlPlane
from chaos.rig.journals import Journals
from chaos.rig.waiting import StuckError
from gryvia.local.pki import client_context
from gryvia.schema.kinds import Json

_ROOT = "/registry/"
_RECORDED = tuple(
    _ROOT + path
    for path in ("gryvia.io/", "pods/", "jobs/", "services/specs/", "minions/", "leases/")
)


class Witness:
    def __init__(self, plane: ControlPlane, journals: Journals) -> None:
        self.watching = asyncio.Event()
        self.stored: dict[str, dict[str, Json]] = defaultdict(dict)
        """By kind and name, for the run to wait on. It gives no name out twice."""
        self.last_change: dict[str, float] = defaultdict(time.time)
        self._plane = plane
        self._journals = journals
        self._by_key: dict[str, Json] = {}
        self._removed_jobs: list[Json] = []

    @property
    def jobs(self) -> dict[str, Json]:
        return self.stored["GryviaAIJob"]

    def status(self, job: str) -> Json:
        status: Json = self.jobs.get(job, {}).get("status", {})
        return status

    def deleted_attempts(self) -> dict[tuple[str, int], Json]:
        """Of the jobs that are gone or going, by the job's uid and the attempt's number."""
        going = (job for job in self.jobs.values() if "deletionTimestamp" in job["metadata"])
        return {
            (job["metadata"]["uid"], attempt["number"]): attempt
            for job in (*self._removed_jobs, *going)
            for attempt in job.get("status", {}).get("attempts", ())
        }

    def charged_attempts(self) -> set[tuple[str, int]]:
        records = (it["spec"] for it in self.stored["GryviaUsageRecord"].values())
        return {(it["jobUID"], it["attempt"]) for it in records if it["final"] and "jobUID" in it}

    async def run(self) -> None:
        url = f"https://{self._plane.state().address('etcd')}/v3/watch"
        request = {"key": _encoded(_ROOT), "range_end": _encoded("/registry0"), "start_revision": 1}
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), read_bufsize=2**25) as session,
            session.post(
                url, json={"create_request": request}, ssl=client_context(self._plane.layout)
            ) as response,
        ):
            async for line in response.content:
                result = json.loads(line).get("result")
                if not result or result.get("canceled"):
                    break
                for event in result.get("events", ()):
                    self._record(event)
                self.watching.set()
        raise StuckError("etcd ended the watch, so the history would have a gap.")

    def _record(self, event: Json) -> None:
        pair = event["kv"]
        if not (key := b64decode(pair["key"]).decode()).startswith(_RECORDED):
            return
        revision = int(pair["mod_revision"])
        if event.get("type") == "DELETE":
            raw = self._by_key.pop(key)
            del self.stored[raw["kind"]][raw["metadata"]["name"]]
            if raw["kind"] == "GryviaAIJob":
                self._removed_jobs.append(raw)
            self._journals.note(Source.HISTORY, "removed", revision=revision, object=raw)
        else:
            raw = self._by_key[key] = json.loads(b64decode(pair["value"]))
            raw["metadata"].pop("managedFields", None)
            self.stored[raw["kind"]][raw["metadata"]["name"]] = _trimmed(raw)
            self._journals.note(Source.HISTORY, "stored", revision=revision, object=raw)
        self.last_change[raw["kind"]] = time.time()


def _trimmed(raw: Json) -> Json:
    """Less what is large and tells nothing of the invariants."""
    if raw["kind"] == "Pod":
        raw["spec"] = {"nodeName": raw["spec"].get("nodeName")}
    elif raw["kind"] in ("Job", "GryviaUsageBackup"):
        del raw["spec"]
    return raw


def _encoded(key: str) -> str:
    return b64encode(key.encode()).decode()

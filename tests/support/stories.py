"""Made-up records of a chaos run, for showing the checker what a real one must never have."""

import copy
from datetime import UTC, datetime

from chaos.checker.evidence import Evidence
from chaos.checker.invariants import verify

GPUS = 4
RATE = 2.0


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


class Story:
    """Two nodes and one team. Left alone, each step is what a sound cluster would record."""

    def __init__(self, cap=2 * GPUS):
        self.now = 1000.0
        self.records = {"history": [], "nodes": [], "subscriber": [], "actions": []}
        self.jobs, self.running = {}, {}
        self.is_subscriber_deaf = False
        self.note("actions", "began", seed=1, start_seconds=12)
        for node in "ab":
            self.note("nodes", "joined", node=node, gpus=GPUS)
        self.put("GryviaGpuSku", "price", spec={"gpuType": "H100", "hourlyRate": RATE})
        self.set_cap(cap)

    def violations(self):
        """By the number of each invariant that has any."""
        ended = {"what": "ended", "at": self.now, "unanswered": []}
        verdicts = verify(Evidence(**self.records | {"actions": [*self.records["actions"], ended]}))
        return {it.number: " | ".join(it.violations) for it in verdicts if it.violations}

    def wait(self, seconds):
        self.now += seconds

    def note(self, source, what, /, **facts):
        self.now += 0.001
        self.records[source].append({"what": what, "at": self.now, **copy.deepcopy(facts)})

    def write(self, raw, what="stored"):
        self.note("history", what, revision=len(self.records["history"]) + 1, object=raw)

    def put(self, kind, name, labels=None, **fields):
        metadata = {"name": name, "uid": name, "namespace": "lab", "labels": labels or {}}
        self.write({"kind": kind, "metadata": metadata, **fields})

    def set_cap(self, cap):
        spec = {"team": "lab", "namespaces": ["lab"], "gpuQuota": {"maxGPUs": cap}}
        self.put("GryviaQuota", "lab", spec=spec)

    def fault(self, target, kind, seconds=1, **proof):
        since = self.now
        self.wait(seconds)
        self.note("actions", "fault", target=target, kind=kind, since=since, proof=proof)

    def hear(self, name, kind, number, part="job"):
        facts = {"uid": name, "slice": part, "number": number, "attempt": None}
        if not self.is_subscriber_deaf:
            key = f"{name}.{part}.{number}"
            self.note("subscriber", "event", id=key, type=f"io.gryvia.job.{kind}", **facts)

    def update(self, name, event=None, **status):
        """None removes a field."""
        job = self.jobs[name]
        job["status"] = {k: v for k, v in (job["status"] | status).items() if v is not None}
        if event:
            history = job["status"].setdefault("history", [])
            history.append({"number": len(history) + 1, "type": event, "time": stamp(self.now)})
            self.hear(name, event, len(history))
        self.write(job)

    def submit(self, name, gpus=GPUS, pods=1, ticket="admitted"):
        metadata = {"name": name, "uid": name, "namespace": "lab"}
        self.jobs[name] = {
            "kind": "GryviaAIJob",
            "metadata": metadata | {"creationTimestamp": stamp(self.now)},
            "spec": {"gpus": gpus, "distributed": {"nodes": pods}},
            "status": {},
        }
        self.update(name, "submitted", quota=ticket and {"decision": ticket})
        self.note("actions", "submitted", namespace="lab", name=name, uid=name)

    def attempts(self, name):
        return self.jobs[name]["status"].setdefault("attempts", [])

    def place(self, name, nodes):
        attempt = {"number": len(self.attempts(name)) + 1, "scheduledAt": stamp(self.now)}
        self.attempts(name).append(attempt | {"nodes": list(nodes)})
        self.update(name, "scheduled", phase="Running", hold=None)

    def start_pods(self, name, nodes):
        number, gpus = len(self.attempts(name)), self.jobs[name]["spec"]["gpus"]
        for rank, node in enumerate(nodes):
            pod = f"{name}-{number}-{rank}"
            labels = {"gryvia.io/job-uid": name, "gryvia.io/attempt": str(number)}
            self.put("Pod", pod, labels, status={"phase": "Running"})
            facts = {"node": node, "pod": pod, "job": name, "attempt": number}
            self.note("nodes", "started", rank=rank, gpus=gpus, **facts)
            self.running.setdefault(name, []).append((node, pod, self.now))

    def start(self, name, nodes, gpus=GPUS):
        if name not in self.jobs:
            self.submit(name, gpus, len(nodes))
        self.place(name, nodes)
        self.start_pods(name, nodes)

    def end(self, name, outcome="Succeeded", phase="Succeeded", cause="finished", **usage):
        """Ends the attempt, and charges it. `seconds` charges so many GPU-seconds too many."""
        attempt, ran = self.attempts(name)[-1], usage.pop("seconds", 0)
        for node, pod, start in self.running.pop(name, ()):
            self.note("nodes", "ended", node=node, pod=pod, cause=cause)
            ran += (self.now - start) * self.jobs[name]["spec"]["gpus"]
        attempt |= {
            "outcome": outcome,
            "stoppingAt": stamp(self.now),
            "releasedAt": stamp(self.now),
        }
        total = self.jobs[name]["status"].get("cost", {}).get("gpuHours", 0) + ran / 3600
        self.update(name, phase.lower(), phase=phase, cost={"gpuHours": total})
        self.charge(f"{name}-{attempt['number']}", name, ran, **usage)

    def charge(self, record, name, seconds, **usage):
        spec = {"jobUID": name, "attempt": len(self.attempts(name)), "gpuType": "H100"}
        amounts = {"gpuHours": seconds / 3600, "cost": seconds / 3600 * RATE, "final": True}
        self.put("GryviaUsageRecord", record, spec=spec | amounts | usage)

    def delete(self, name):
        self.note("actions", "asked", name=name, to="delete")
        self.jobs[name]["metadata"]["deletionTimestamp"] = stamp(self.now)
        self.write(self.jobs[name], "removed")
        self.hear(name, "deleted", len(self.jobs[name]["status"]["history"]) + 1)

    def preempt(self, name, nodes, *victims):
        named = [{"uid": it, "attempt": len(self.attempts(it))} for it in victims]
        self.update(name, hold={"nodes": list(nodes), "victims": named})
        self.wait(2)
        for victim in victims:
            self.end(victim, "Preempted", "Preempted", "stopped")

    def finish(self, *names):
        self.wait(10)
        for name in names:
            self.end(name)

    def run(self, name, nodes="a"):
        self.start(name, nodes)
        self.finish(name)

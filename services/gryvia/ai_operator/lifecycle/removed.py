"""The end of a job whose object was removed before the operator could finish with it."""

from dataclasses import replace

from gryvia.ai_operator.lifecycle.decide import decide
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.schema.job import AIJob


def last_word(job: AIJob, facts: Facts, settings: OperatorSettings) -> AIJob:
    """The job as it would have ended, had its finalizer not been stripped.

    There is nowhere left to store this, but its events can still be published and its usage
    charged. Pods that were still running are taken to end now, as an estimate.
    """
    deleted_at = job.metadata.deletion_timestamp or facts.now
    metadata = job.metadata.model_copy(update={"deletion_timestamp": deleted_at})
    status = job.status.model_copy(update={"colony": None})  # a twin there is left to itself
    deleted = job.model_copy(update={"metadata": metadata, "status": status})
    ended = replace(
        facts,
        members=[replace(m, seen=facts.now, gone=True) if m.is_live else m for m in facts.members],
        workload=replace(facts.workload, stopped=True),
    )
    return deleted.model_copy(update={"status": decide(deleted, ended, settings).status})

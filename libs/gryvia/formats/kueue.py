"""Kueue's labels, which files that were written for other systems often have."""

from gryvia.formats.checks import label_holders, section
from gryvia.formats.documents import Document
from gryvia.formats.problems import Problem
from gryvia.schema.kueue import PRIORITY_CLASS_LABEL, QUEUE_LABEL

_MEANINGS = {
    QUEUE_LABEL: "hands the job to Kueue if the installation has kueue.enabled; otherwise it waits"
    " in the line of its namespace's team",
    PRIORITY_CLASS_LABEL: "counts only if the job is handed to Kueue; otherwise spec.priority does",
}


def notices(job: Document) -> list[Problem]:
    """What they do depends on the cluster, which reading a file does not ask."""
    return [
        job.problem((*start, "metadata", "labels", key), meaning)
        for start, holder in label_holders(job.value)
        for key, meaning in _MEANINGS.items()
        if key in section(section(holder, "metadata"), "labels")
    ]

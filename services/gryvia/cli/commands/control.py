"""`gryvia suspend`, `resume` and `cancel`."""

import click

from gryvia.cli import options
from gryvia.cli.terminal import confirm, notice, show


@click.command()
@options.job_argument
@options.cluster_options
def suspend(name: str) -> None:
    """Stop a job's pods and give back its GPUs, until it is resumed."""
    from gryvia.cli.following import warn_of_outage

    with options.connect() as client:
        client.suspend(job := client.handle(name))
        done = f"Asked the colony {job.colony} to suspend" if job.colony else "Suspended"
        show(f"{done} {name}.")
        warn_of_outage(client, job)


@click.command()
@options.job_argument
@options.cluster_options
def resume(name: str) -> None:
    """Put a suspended job back in the queue."""
    from gryvia.cli.following import warn_of_outage

    with options.connect() as client:
        job = client.get(name)
        if not job.spec.suspend and not job.status.phase.is_final:
            notice(f"{name} is not suspended; it is {job.status.phase}.")
            return
        client.resume(job)
        show(f"Resumed {name}.")
        warn_of_outage(client, client.handle(job))


@click.command()
@options.job_arguments
@options.yes_option
@options.cluster_options
def cancel(names: tuple[str, ...], selector: str | None, yes: bool) -> None:
    """Stop jobs for good. Their records and volumes are kept."""
    from gryvia.cli.following import warn_of_outage
    from gryvia.wording.words import named

    with options.targets(names, selector) as (client, jobs):
        unfinished = [job for job in jobs if not job.phase.is_final]
        if unfinished:
            confirm(f"Cancel {named('job', [job.name for job in unfinished])}?", yes=yes)
        for job in jobs:
            phase = job.phase if job.phase.is_final else client.cancel(job)
            if phase.is_final:
                notice(f"{job.name} has already finished, and stays {phase}.")
            elif job.colony:
                show(f"Asked the colony {job.colony} to cancel {job.name}.")
            else:
                show(f"Cancelled {job.name}.")
        if unfinished:
            warn_of_outage(client, unfinished[0])

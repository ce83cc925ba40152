"""`gryvia sweep`, and `gryvia list sweeps`."""

from datetime import UTC, datetime

import click

from gryvia.cli import options
from gryvia.cli.terminal import confirm, notice, show, show_data, tell

sweep_argument = click.argument("name", metavar="SWEEP")


@click.group()
@options.cluster_options
def sweep() -> None:
    """Show or cancel the jobs of a `gryvia submit --sweep`."""


@sweep.command()
@sweep_argument
@options.output_option
@options.cluster_options
def status(name: str, output: str) -> None:
    """Show each job's parameters, phase and cost."""
    from gryvia.cli.views import sweeps as views

    with options.connect() as client:
        found = client.sweeps.get(name)
        if output == "table":
            show(*views.members(found, datetime.now(UTC)))
            tell(views.summary(found))
        else:
            show_data(views.as_data(found), output)
        if lacking := found.size - len(found.jobs):
            notice(
                f"{lacking} of its {found.size} jobs are not stored. They were deleted, or the"
                " submit was interrupted; repeat it to go on."
            )
        if obstacle := client.obstacle(*found.jobs):
            notice(f"{obstacle}. Running pods go on, but no job starts until it is back.")


@sweep.command()
@sweep_argument
@options.yes_option
@options.cluster_options
def cancel(name: str, yes: bool) -> None:
    """Stop all its jobs for good. Their records and volumes are kept."""
    from gryvia.cli.following import warn_of_outage
    from gryvia.schema.words import count

    with options.connect() as client:
        found = client.sweeps.get(name)
        unfinished = [job for job in found.jobs if not job.status.phase.is_final]
        if not unfinished:
            notice(f"every job of the sweep {name} has already finished.")
            return
        confirm(f"Cancel {count(len(unfinished), 'job')} of the sweep {name}?", yes=yes)
        done = "Asked to cancel" if any(job.spec.colony for job in unfinished) else "Cancelled"
        show(f"{done} {count(len(client.sweeps.cancel(found)), 'job')} of the sweep {name}.")
        warn_of_outage(client, client.handle(unfinished[0]))


@click.command("sweeps")
@options.output_option
@options.cluster_options
def list_sweeps(output: str) -> None:
    """List sweeps, oldest first."""
    from gryvia.cli.views import sweeps as views

    with options.connect() as client:
        found = client.sweeps.all()
        if output != "table":
            show_data([views.as_data(each) for each in found], output)
        elif found:
            show(*views.listing(found, datetime.now(UTC)))
        else:
            tell(f'No sweeps in the namespace "{client.namespace}".')

"""`gryvia delete`."""

from typing import TYPE_CHECKING

import click

from gryvia.cli import options
from gryvia.cli.commands.sweeps import sweep_argument
from gryvia.cli.options import F
from gryvia.cli.terminal import confirm, notice, plain, show

if TYPE_CHECKING:
    from gryvia.client import Client, JobHandle, VolumeFate


class Delete(options.Nouns):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            ctx.fail(f"Say what to delete: gryvia delete job {plain(args[0])}")
        return super().resolve_command(ctx, args)


@click.group(cls=Delete)
@options.cluster_options
def delete() -> None:
    """Delete jobs or a sweep, with their pods, logs and volumes."""


def _delete_options(command: F) -> F:
    keep = click.option(
        "--keep-volume",
        is_flag=True,
        help="Keep the volume of spec.storage, as storageRetain does.",
    )
    timeout = click.option(
        "--timeout",
        type=options.seconds,
        default="2m",
        show_default=True,
        metavar="DURATION",
        help="How long to wait for the pods to go; 0 does not wait.",
    )
    return options.yes_option(keep(timeout(options.cluster_options(command))))


@delete.command("job")
@options.job_arguments
@_delete_options
def delete_job(
    names: tuple[str, ...], selector: str | None, yes: bool, keep_volume: bool, timeout: int
) -> None:
    """Delete jobs, with their pods, logs and volumes. What they cost stays on record.

    A volume that another job mounts stays until that one is deleted too.
    """
    with options.targets(names, selector) as (client, jobs):
        _delete(client, jobs, yes=yes, keep=keep_volume, timeout=timeout)


@delete.command("sweep")
@sweep_argument
@_delete_options
def delete_sweep(name: str, yes: bool, keep_volume: bool, timeout: int) -> None:
    """Delete every job of a sweep."""
    from gryvia.client.sweeps import waiting_first

    with options.connect() as client:
        jobs = [client.handle(job) for job in waiting_first(client.sweeps.get(name).jobs)]
        _delete(client, jobs, yes=yes, keep=keep_volume, timeout=timeout)


def _delete(
    client: "Client", jobs: list["JobHandle"], *, yes: bool, keep: bool, timeout: int
) -> None:
    from gryvia.wording.words import named

    fates = client.volumes_of(*jobs)
    for fate in fates:
        fate.retained |= keep and any(job.volume == fate.claim for job in jobs)
    lost = [fate for fate in fates if fate.is_destroyed]
    loss = f" and destroy {named('volume', [fate.claim for fate in lost])}" if lost else ""
    confirm(f"Delete {named('job', sorted(job.name for job in jobs))}{loss}?", yes=yes)
    client.delete(*jobs, timeout=timeout, keep_volumes=keep)
    for job in sorted(jobs, key=lambda job: job.name):
        claims = [fate.claim for fate in lost if fate.jobs[-1] == job.name]
        volume = f" and its volume {', '.join(claims)}" if claims else ""
        show(f"{'Deleted' if timeout else 'Deleting'} {job.name}{volume}.")
    for fate in fates:
        if not fate.is_destroyed:
            notice(_what_keeps(fate))


def _what_keeps(fate: "VolumeFate") -> str:
    from gryvia.wording.words import some

    if fate.retained:
        return (
            f"the volume {fate.claim} is kept. A job with `storageClaim: {fate.claim}` mounts it,"
            f" and the namespace's administrator can destroy it: kubectl delete pvc {fate.claim}"
        )
    return f"the volume {fate.claim} stays, for {some(fate.heirs)}."

"""`gryvia submit` and `wait`."""

import click

from gryvia.cli import options
from gryvia.cli.commands.job_files import FILE
from gryvia.cli.commands.parameters import set_option, sweep_options, template_option

timeout_option = click.option(
    "--timeout",
    type=options.seconds,
    metavar="DURATION",
    help="Give up after this long, such as 90m, and sit out any outage until then.",
)
workdir_option = click.option(
    "--workdir",
    type=click.Path(readable=False),
    metavar="FOLDER",
    help="A folder of up to 1,000 KiB packed, less what is ignored, that the job starts in.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say when it would start and at what price; store nothing."
)


@click.command()
@click.option(
    "-f",
    "--file",
    "paths",
    type=FILE,
    metavar="FILE",
    multiple=True,
    help="A job file in YAML or JSON, a folder of them, or - for standard input. Can be repeated.",
)
@template_option
@set_option
@sweep_options
@workdir_option
@click.option("--wait", "waits", is_flag=True, help="Wait for the outcome and the cost.")
@click.option("--logs", is_flag=True, help="Wait, and show the log of replica 0 meanwhile.")
@dry_run_option
@options.output_option
@options.cluster_options
def submit(
    paths: tuple[str, ...],
    template: str | None,
    values: dict[str, str],
    axes: dict[str, list[str]],
    max_parallel: int | None,
    workdir: str | None,
    waits: bool,
    logs: bool,
    dry_run: bool,
    output: str,
) -> None:
    """Submit jobs from a file or a template, or a sweep of either.

    Every job is checked before any is stored. With --wait or --logs, the exit code is 3 unless
    every job succeeds, and Ctrl-C leaves the jobs running.
    """
    from gryvia.cli import files, parameters, submitting

    then = submitting.Afterwards(waits=waits, logs=logs, output=output, dry_run=dry_run)
    edit = parameters.edit_for(values, axes, max_parallel)
    submissions = parameters.read(paths, template, edit).accepted("nothing was submitted")
    submissions = files.with_workdir(submissions, workdir)
    with options.connect() as client:
        send = parameters.send_sweep if axes and not dry_run else submitting.send
        send(client, submissions, then)


@click.command()
@options.job_arguments
@click.option(
    "--for",
    "goal",
    type=click.Choice(["finished", "running"]),
    default="finished",
    help="What to wait for. An inference job runs until it is stopped.",
)
@timeout_option
@options.output_option
@options.cluster_options
def wait(
    names: tuple[str, ...], selector: str | None, goal: str, timeout: int | None, output: str
) -> None:
    """Wait for jobs to finish.

    The exit code is 0 if all succeed, 3 if one ends otherwise, and 1 if the time runs out.
    """
    from gryvia.cli import following

    with options.targets(names, selector) as (client, jobs):
        following.outcomes(
            client, jobs, output, timeout=timeout, running=goal == "running", as_list=bool(selector)
        )

"""The entry point: the table of commands, and the ways in which any of them can end."""

import atexit
import gc
import io
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from gryvia.cli.commands import (
    access,
    budget,
    cluster,
    completion,
    console,
    control,
    cost,
    delete,
    doctor,
    insight,
    job_files,
    jobs,
    launch,
    reach,
    rerun,
    simulate,
    submit,
    subscriptions,
    sweeps,
    waiting,
)
from gryvia.cli.options import cluster_options
from gryvia.cli.terminal import Exit, Failure

LOCAL = "local"
SECTIONS: dict[str, list[click.Command]] = {
    "Run jobs": [
        submit.submit,
        launch.launch,
        rerun.rerun,
        sweeps.sweep,
        job_files.validate,
        job_files.convert,
        submit.wait,
    ],
    "See jobs": [
        jobs.list_,
        jobs.status,
        waiting.why,
        waiting.queue,
        jobs.logs,
        jobs.events,
        insight.profile,
        console.console,
    ],
    "Reach into jobs": [reach.exec_, reach.port_forward, reach.cp],
    "Control jobs": [control.suspend, control.resume, control.cancel, delete.delete],
    "See the cluster": [
        cluster.capacity,
        cluster.quota,
        cost.cost,
        budget.budget,
        simulate.simulate,
        insight.health,
        doctor.doctor,
    ],
    "Set up": [
        # Stands in for the real group, which is imported only when it is chosen.
        click.Command(LOCAL, help="Run a whole cluster on this machine."),
        access.access,
        subscriptions.subscription,
        completion.completion,
    ],
}
# What people type who come from kubectl and Docker.
HABITS = {
    "apply": "submit -f FILE",
    "create": "submit -f FILE",
    "describe": "status JOB",
    "get": "list jobs",
    "jobs": "list jobs",
    "ls": "list jobs",
    "nodes": "list nodes",
    "kill": "cancel JOB",
    "stop": "cancel JOB",
    "up": "local up",
    "down": "local down",
}


class Gryvia(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and (meant := HABITS.get(args[0])):
            ctx.fail(f"No such command '{args[0]}'. Did you mean `gryvia {meant}`?")
        name, command, rest = super().resolve_command(ctx, args)
        if name != LOCAL:
            return name, command, rest
        from gryvia.local.commands import local

        return name, local, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            rows = [(f"{c.name:{width}}", c.get_short_help_str(limit=66)) for c in commands]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)
        except OSError as error:
            # Python flushes stdout once more as it exits, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if isinstance(error, BrokenPipeError):
                ctx.exit(Exit.BROKEN_PIPE)
            raise Failure(re.sub(r"^\[Errno \d+\] ", "", str(error))) from error


@click.group(
    cls=Gryvia,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? Run `gryvia local up`, then `gryvia submit -f job.yaml --logs`.",
)
@cluster_options
@click.version_option(package_name="gryvia", message="%(prog)s %(version)s")
def gryvia() -> None:
    """Run AI training and inference jobs on shared Kubernetes GPU clusters."""


def main() -> None:
    # Most of a command's time goes to imports, which leave little garbage. Looking for it then,
    # and again at exit, would add a fifth.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Only a kubeconfig can turn verification off, and whoever wrote that knows.
    warnings.filterwarnings("ignore", "Unverified HTTPS request")
    if sys.stdout is None:  # closed by the shell
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without Unicode
    gryvia(prog_name="gryvia")

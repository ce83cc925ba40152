"""`gryvia console`."""

import errno
import os
import sys
import threading
from dataclasses import replace

import click

from gryvia.cli import options
from gryvia.cli.terminal import Failure, plain, show, tell


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Listen on this port of 127.0.0.1 instead of a free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@options.cluster_options
def console(port: int, no_browser: bool) -> None:
    """Open the web console with your own rights, until Ctrl-C."""
    from gryvia.client import GryviaError
    from gryvia.client.jobs import checked_name
    from gryvia.console.server import serve_locally
    from gryvia.kubeconfig.contexts import choose

    shown: set[str] = set()

    def announce(link: str) -> None:
        if not shown:
            tell(f'The console of "{plain(context.name)}" runs until Ctrl-C. This link works once:')
            if not no_browser:
                _open_browser(link)
        shown.add(link)
        show(link)

    try:
        context = choose(options.chosen("context"))
        namespace = checked_name("namespace", options.chosen("namespace") or context.namespace)
        serve_locally(replace(context, namespace=namespace), port, announce)
    except GryviaError as error:
        raise Failure(str(error)) from error
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        why = os.strerror(error.errno).lower()
        raise Failure(f"cannot listen on port {port}: {why}. Choose another --port.") from error


def _open_browser(link: str) -> None:
    import webbrowser

    # Without a screen, a text browser would take the terminal, and use the link up.
    if sys.platform != "linux" or any(
        map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    ):
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

"""The entry point of a console that serves a team. For one user, there is `gryvia console`."""

import click
import structlog
from yarl import URL

from gryvia.client import ConfigError
from gryvia.console.doors import Door, ProxyDoor, TokenDoor
from gryvia.console.guard import Guard
from gryvia.console.origins import Origins
from gryvia.console.server import serving
from gryvia.console.settings import ConsoleSettings
from gryvia.kubeconfig.contexts import Context, choose
from gryvia.runtime.service import run_program, stop_signal
from gryvia.runtime.settings import SettingsError

log = structlog.get_logger()


@click.command()
def main() -> None:
    """Serve the console to a team, each member with their own rights."""
    run_program("console", ConsoleSettings, _run)


def guard_for(settings: ConsoleSettings, own: Context) -> Guard:
    door: Door = TokenDoor(own)
    if settings.console_proxy_secret:
        door = ProxyDoor(
            own,
            settings.console_proxy_secret.strip(),
            settings.console_user_header,
            settings.console_groups_header,
            settings.console_groups,
        )
    public = URL(settings.console_url) if settings.console_url else None
    return Guard(door, Origins(public), settings.namespaces or ["default"])


async def _run(settings: ConsoleSettings) -> None:
    try:
        guard, stop = guard_for(settings, choose()), stop_signal()
    except ConfigError as error:
        raise SettingsError(str(error)) from error
    host, _, port = settings.http_address.rpartition(":")
    async with serving(guard, host.strip("[]"), int(port)) as bound:
        log.info("serving", port=bound, url=settings.console_url)
        await stop.wait()

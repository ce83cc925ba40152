"""The settings of a console that serves a team."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, Json

from gryvia.runtime.settings import ProcessSettings, split_list
from gryvia.schema.base import DnsLabel

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")]


def _not_of_kubernetes(group: str) -> str:
    if group.startswith("system:"):
        raise ValueError('a group that starts with "system:" is Kubernetes\'s own')
    return group


class ConsoleSettings(ProcessSettings):
    namespaces: Annotated[tuple[DnsLabel, ...], BeforeValidator(split_list)] = ()
    """A viewer starts in the first of these that is open to them."""
    console_url: str = Field("", pattern=r"^(https://[a-z0-9.-]+(:[0-9]{1,5})?/?)?$")
    """Where browsers find the console. Without it, it answers only through a port-forward."""
    console_proxy_secret: str | None = Field(None, pattern=r"^[!-~]{32,512}\s*$", repr=False)
    """32 to 512 characters that a proxy sends to prove itself. Without it, viewers bring tokens."""
    console_user_header: HeaderName = "X-Forwarded-User"
    """Where that proxy names the viewer."""
    console_groups_header: HeaderName = "X-Forwarded-Groups"
    """Where it lists the viewer's groups, separated by commas."""
    console_groups: Json[tuple[Annotated[str, AfterValidator(_not_of_kubernetes)], ...]] = ()
    """The groups that are taken from the proxy, as a JSON list."""

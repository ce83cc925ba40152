"""The two ways to a cluster, and the way back to the user."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from gryvia.access.installation import Installation
from gryvia.client import discovery
from gryvia.client.api import Api
from gryvia.client.discovery import BusEndpoint
from gryvia.client.errors import ConfigError, Notify
from gryvia.kubeconfig.contexts import Context

if TYPE_CHECKING:
    from gryvia.client.bus import Bus
    from gryvia.client.tunnels import Tunnels


class Link:
    def __init__(self, context: Context, notify: Notify, request_seconds: float) -> None:
        self.api = Api(context, request_seconds)
        self.notify = notify
        self.is_local = context.is_local
        self._context = context
        self._endpoints: dict[str, BusEndpoint | None] = {}
        self._buses: dict[BusEndpoint, Bus] = {}

    @cached_property
    def user_name(self) -> str | None:
        """As the API server knows this user."""
        return discovery.read_user_name(self.api)

    @cached_property
    def tunnels(self) -> "Tunnels":
        from gryvia.client.tunnels import Tunnels  # slow to import, and few commands enter a pod

        return Tunnels(self.api)

    @cached_property
    def _installation(self) -> Installation | None:
        return discovery.read_installation(self.api)

    def installation(self) -> Installation | None:
        return self._installation

    def bus_url(self) -> str:
        """Where the installation's bus is from here, without a credential. It may be empty."""
        found = self.installation() or Installation()
        return found.cluster_bus_url if self._context.is_in_cluster else found.bus_url

    def endpoint(self, namespace: str) -> BusEndpoint | None:
        """The bus that the user configured, or else the one that the namespace was granted."""
        if url := self._context.bus_url:
            endpoint = BusEndpoint.configured(url)
        elif self.bus_url() and (team := discovery.read_team_credential(self.api, namespace)):
            endpoint = BusEndpoint(team.sign_in(self.bus_url()))
        else:
            return None
        if endpoint.url.startswith("tls:") and not endpoint.ca and (found := self.installation()):
            return replace(endpoint, ca=found.bus_ca or None)
        return endpoint

    def bus(self, namespace: str) -> "Bus | None":
        known = self._endpoints.get(namespace)
        # The server hangs up when a credential is replaced, so look again before reconnecting.
        if namespace not in self._endpoints or (known and not self._buses[known].is_connected):
            try:
                self._endpoints[namespace] = self.endpoint(namespace)
            except ConfigError as error:
                self._endpoints[namespace] = None
                self.notify(f"the bus is not used: {error}")
        if not (endpoint := self._endpoints[namespace]):
            return None
        if endpoint not in self._buses:
            from gryvia.client.bus import Bus  # slow to import, and most commands only read

            self._buses[endpoint] = Bus(endpoint)
        return self._buses[endpoint]

    def command_bus(self, namespace: str) -> "Bus | None":
        """The bus to submit and cancel over. Without one, commands go through the API."""
        return self.bus(namespace)

    def close(self) -> None:
        if tunnels := self.__dict__.pop("tunnels", None):
            tunnels.close()
        self.api.close()
        self._endpoints.clear()
        while self._buses:
            self._buses.popitem()[1].close()

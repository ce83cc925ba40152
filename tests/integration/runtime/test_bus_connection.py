import asyncio
from urllib.parse import urlsplit

import pytest

from gryvia.client import bus_connection
from gryvia.client.discovery import BusEndpoint
from gryvia.client.errors import CredentialError, UnavailableError
from tests.support.nats import running_nats


async def test_credentials_that_reach_the_bus_too_late_are_not_called_wrong(tmp_path, monkeypatch):
    monkeypatch.setattr(bus_connection, "CONNECT_SECONDS", 60)  # so that the server gives up first
    with running_nats(tmp_path) as url:
        server = urlsplit(url)

        async def relay_one_way(_from_client, to_client):
            from_server, to_server = await asyncio.open_connection(server.hostname, server.port)
            while line := await from_server.readline():
                to_client.write(line)
            to_server.close()
            to_client.close()

        async with await asyncio.start_server(relay_one_way, server.hostname) as relay:
            port = relay.sockets[0].getsockname()[1]
            endpoint = BusEndpoint(url.replace(f":{server.port}", f":{port}"))
            with pytest.raises(UnavailableError, match="too slowly to sign in") as failure:
                await bus_connection.connect(endpoint)

    assert not isinstance(failure.value, CredentialError)

"""Connections over HTTP, direct or through a proxy, and why they fail."""

import ipaddress
import os
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import urllib3

from gryvia.client.errors import ConfigError
from gryvia.kubeconfig.contexts import Context
from gryvia.kubeconfig.credentials import Credentials
from gryvia.schema.kinds import Json


def open_pool(context: Context, credentials: Credentials) -> urllib3.PoolManager:
    try:
        server = urllib3.util.parse_url(context.server)
        options: Json = {"maxsize": 4}
        if server.scheme == "https":
            options["ssl_context"] = credentials.tls()
            options["cert_reqs"] = options["ssl_context"].verify_mode
            options["server_hostname"] = context.cluster.get("tls-server-name")
        if proxy := proxy_for(server, context.cluster.get("proxy-url")):
            return pool_through(urllib3.util.parse_url(proxy), **options)
        return urllib3.PoolManager(**options)
    except urllib3.exceptions.LocationValueError:
        raise ConfigError(
            f'the server or proxy of the context "{context.name}" is not an http or https URL'
        ) from None


def pool_through(proxy: urllib3.util.Url, **options: Any) -> urllib3.ProxyManager:
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
    return urllib3.ProxyManager(proxy.url, proxy_headers=login, **options)


def proxy_for(server: urllib3.util.Url, configured: str | None = None) -> str | None:
    """The URL of the configured proxy, or else of the environment's."""
    proxy = configured or _proxy_in_environment(server)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def root_cause(error: BaseException, *telling: type[BaseException]) -> BaseException:
    """The first in the chain that is an OSError or is `telling`, or else the last."""
    enough: tuple[type[BaseException], ...] = (OSError, *telling)
    while not isinstance(error, enough) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error


def reason_of(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _proxy_in_environment(server: urllib3.util.Url) -> str | None:
    """None if the server is exempt, as it is for kubectl."""
    host = (server.host or "").strip("[]")
    if not (proxy := _variable(f"{server.scheme}_proxy")):
        return None
    exempt = ["localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").split(",")]
    return None if any(_covers(rule.strip(), host, server.port) for rule in exempt) else proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(rule: str, host: str, port: int | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False)
    domain = rule.lower().removesuffix(f":{port}").lstrip("*.")
    return rule == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))

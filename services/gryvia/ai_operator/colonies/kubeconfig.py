"""Reads a colony's kubeconfig. It may hold an address, a certificate and a token, and no more.

The official loader would run the commands and read the files that a kubeconfig names, with the
ai-operator's own rights. No message here quotes a value, since jobs' users get to read them.
"""

import base64
import re
import ssl
from dataclasses import dataclass, field

import yaml

from gryvia.schema.kinds import Json

MAX_BYTES = 64 * 1024
_SERVER = re.compile(r"https://[-\w.:\[\]]+(/[-\w./]*)?", re.ASCII)
_TOKEN = re.compile(r"[!-~]+")
_ALLOWED = {
    "cluster": {"server", "certificate-authority-data", "tls-server-name", "disable-compression"},
    "user": {"token"},
}
_RUNS = "would run a command; give a service account's token"
_READS = "would read a local file"
_REFUSALS = {
    "exec": _RUNS,
    "auth-provider": _RUNS,
    "tokenFile": f"{_READS}; give the token itself",
    "client-certificate": f"{_READS}; give a service account's token",
    "client-key": f"{_READS}; give a service account's token",
    "certificate-authority": f"{_READS}; give certificate-authority-data",
    "insecure-skip-tls-verify": "would show the token to anyone; give certificate-authority-data",
}


class KubeconfigError(ValueError):
    pass


@dataclass(frozen=True)
class Access:
    server: str
    token: str = field(repr=False)
    authority: str | None = field(default=None, repr=False)
    """As PEM. Without one, the system's certificates are trusted."""
    server_name: str | None = None

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authority)


def read_kubeconfig(text: bytes) -> Access:
    """That of the current context, or of the only one."""
    if len(text) > MAX_BYTES:
        raise KubeconfigError(f"it has more than {MAX_BYTES // 1024} KiB")
    try:
        cluster, user = _chosen(yaml.safe_load(text))
    except KubeconfigError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise KubeconfigError(f"it is not a kubeconfig: line {line} is not valid YAML") from None
    except (yaml.YAMLError, RecursionError, AttributeError, KeyError, TypeError, ValueError):
        raise KubeconfigError("it is not a kubeconfig with clusters, users and contexts") from None
    server, token = cluster.get("server"), user.get("token")
    if not (isinstance(server, str) and _SERVER.fullmatch(server)):
        raise KubeconfigError("its server must be an address such as https://host:6443")
    if not (isinstance(token, str) and _TOKEN.fullmatch(token.strip())):
        raise KubeconfigError("its user needs a token")
    if not isinstance(name := cluster.get("tls-server-name"), str | None):
        raise KubeconfigError("its tls-server-name must be a host name")
    authority = _authority(cluster.get("certificate-authority-data"))
    return Access(server.rstrip("/"), token.strip(), authority, name)


def _chosen(config: Json) -> tuple[Json, Json]:
    def find(part: str, name: str | None, named_by: str) -> Json:
        entries: dict[str | None, Json] = {it["name"]: it[part] for it in config[f"{part}s"]}
        if not name and len(entries) == 1:
            return next(iter(entries.values()))
        if name not in entries:
            raise KubeconfigError(f"its {named_by} names none of its {part}s")
        return entries[name]

    context = find("context", config.get("current-context"), "current-context")
    cluster, user = (_vetted(part, find(part, context[part], "context")) for part in _ALLOWED)
    return cluster, user


def _vetted(part: str, settings: Json) -> Json:
    given = {key: value for key, value in settings.items() if value and key != "extensions"}
    if key := next((key for key in given if key in _REFUSALS), None):
        raise KubeconfigError(f"its {key} {_REFUSALS[key]}")
    if unknown := [str(key)[:40] for key in given if key not in _ALLOWED[part]]:
        allowed = ", ".join(sorted(_ALLOWED[part]))
        raise KubeconfigError(f"its {part} has {unknown[0]}, and may have only {allowed}")
    return given


def _authority(encoded: str | None) -> str | None:
    if encoded is None:
        return None
    try:
        pem = base64.b64decode(encoded).decode("ascii")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ValueError, TypeError, ssl.SSLError):
        raise KubeconfigError("its certificate-authority-data is no certificate") from None
    return pem

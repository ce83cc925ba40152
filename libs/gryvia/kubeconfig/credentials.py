"""Turns a kubeconfig's user and cluster into request headers and a TLS context."""

import base64
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gryvia.kubeconfig.contexts import Context
from gryvia.kubeconfig.errors import ConfigError
from gryvia.schema.kinds import Json

PLUGIN_SECONDS = 300  # long enough to log in through a browser
_HEADER = re.compile("[ -~]+")
_RENEW_EARLY = timedelta(seconds=10)
_NEVER = datetime.max.replace(tzinfo=UTC)


class Credentials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._issued: Json = {}
        self._expires = datetime.min.replace(tzinfo=UTC)

    def headers(self) -> list[tuple[str, str]]:
        """Asked for each request, because tokens expire and token files rotate."""
        user = self._context.user
        headers = [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
        if user.get("as"):
            headers.append(("Impersonate-User", user["as"]))
        if token := self._token():
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.get("username"):
            pair = f"{user['username']}:{user.get('password', '')}"
            headers.append(("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"))
        if not all(isinstance(value, str) and _HEADER.fullmatch(value) for _, value in headers):
            raise self._unusable("user", ValueError("a token or name holds a stray character"))
        return headers

    def tls(self) -> ssl.SSLContext:
        cluster, user, issued = self._context.cluster, self._context.user, self._issue()
        try:
            tls = ssl.create_default_context(cadata=_pem(cluster, "certificate-authority"))
            # Many clusters' own certificates lack extensions that Python 3.13 insists on.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if cluster.get("insecure-skip-tls-verify") is True:
                tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            certificate = issued.get("clientCertificateData") or _pem(user, "client-certificate")
            key = issued.get("clientKeyData") or _pem(user, "client-key")
            if certificate and key:
                with tempfile.TemporaryDirectory() as folder:  # ssl reads keys only from files
                    chain = Path(folder, "chain.pem")
                    chain.write_text(f"{certificate}\n{key}")
                    tls.load_cert_chain(chain, password="")
        except (OSError, TypeError, ValueError) as error:
            raise self._unusable("certificates", error) from error
        return tls

    def _token(self) -> str | None:
        user = self._context.user
        if not user.get("tokenFile"):
            return str(user.get("token") or self._issue().get("token") or "").strip()
        try:
            return Path(user["tokenFile"]).read_text().strip()
        except (OSError, ValueError) as error:
            raise self._unusable("token file", error) from error

    def _issue(self) -> Json:
        """What the user's exec plugin or auth provider gives, kept until it expires."""
        now, user = datetime.now(UTC), self._context.user
        if now + _RENEW_EARLY < self._expires:
            return self._issued
        if user.get("exec"):
            self._issued, self._expires = self._run_plugin(user["exec"])
        elif user.get("auth-provider"):
            self._issued, self._expires = self._ask_provider(), now + timedelta(minutes=1)
        return self._issued

    def _run_plugin(self, plugin: Json) -> tuple[Json, datetime]:
        command = plugin["command"]
        at_terminal = sys.stdin is not None and sys.stdin.isatty()
        interactive = at_terminal and plugin.get("interactiveMode") != "Never"
        spec: Json = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(self._context.cluster)
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        try:
            variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
            answer = subprocess.run(
                [command, *(plugin.get("args") or ())],
                env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=PLUGIN_SECONDS,
                check=True,
            )
            status = json.loads(answer.stdout)["status"]
            expiry = status.get("expirationTimestamp")
            return status, datetime.fromisoformat(expiry).astimezone(UTC) if expiry else _NEVER
        except OSError as error:
            problem = f"cannot be run: {error.strerror}. {plugin.get('installHint') or ''}"
        except subprocess.CalledProcessError as error:
            problem = f"failed with exit code {error.returncode}"
        except subprocess.TimeoutExpired:
            problem = f"gave no answer in {PLUGIN_SECONDS}s"
        except (AttributeError, KeyError, TypeError, ValueError):
            problem = "gave no ExecCredential"
        raise ConfigError(f"the kubeconfig's credential plugin {command} {problem}".strip())

    def _ask_provider(self) -> Json:
        # Slow to import, but it knows how to refresh these tokens and store them as kubectl does.
        from kubernetes.client.configuration import Configuration
        from kubernetes.config.kube_config import load_kube_config

        settings, files = Configuration(), os.pathsep.join(map(str, self._context.files))
        try:
            load_kube_config(files, self._context.name, settings)  # type: ignore[no-untyped-call]
        except Exception as error:  # each provider raises its own
            raise self._unusable("auth provider", error) from error
        return {"token": settings.api_key.get("BearerToken", "").removeprefix("Bearer ")}

    def _unusable(self, what: str, error: Exception) -> ConfigError:
        return ConfigError(f'cannot use the {what} of the context "{self._context.name}": {error}')


def _pem(settings: Json, key: str) -> str | None:
    if data := settings.get(f"{key}-data"):
        return base64.b64decode(data).decode()
    return Path(settings[key]).read_text() if settings.get(key) else None


def _cluster_info(cluster: Json) -> Json:
    info = {key: value for key, value in cluster.items() if key != "extensions"}
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info

"""Chooses the cluster as kubectl does.

The official client is not used for this, because importing it takes longer than a whole command,
and 10 MiB of each service.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from gryvia.kubeconfig.errors import ConfigError
from gryvia.schema.kinds import Json
from gryvia.schema.names import BUS_EXTENSION

BUS_VARIABLE = "GRYVIA_NATS_URL"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
START_LOCAL = "Start it with `gryvia local up`."

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    """One context of a kubeconfig, with its file paths made absolute."""

    name: str
    cluster: Json
    user: Json = field(repr=False)
    namespace: str = "default"
    bus_url: str | None = field(default=None, repr=False)
    files: tuple[Path, ...] = ()

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        return server if "://" in server else f"https://{server}"

    @property
    def is_in_cluster(self) -> bool:
        return not self.files

    @property
    def is_local(self) -> bool:
        return self.files == (local_kubeconfig(),)


@dataclass
class _Merged:
    """Several kubeconfigs as one. The first to define a name wins."""

    current: str | None = None
    contexts: dict[str, Json] = field(default_factory=dict)
    clusters: dict[str, Json] = field(default_factory=dict)
    users: dict[str, Json] = field(default_factory=dict)

    def add(self, path: Path) -> None:
        sections = {"context": self.contexts, "cluster": self.clusters, "user": self.users}
        try:
            config = yaml.load(path.read_bytes(), _LOADER) or {}
            self.current = self.current or config.get("current-context")
            for key, known in sections.items():
                for entry in config.get(f"{key}s") or ():
                    settings = _anchored(entry.get(key) or {}, path.parent)
                    known.setdefault(str(entry["name"]), settings)
        except OSError as error:
            raise ConfigError(f"cannot read the kubeconfig {path}: {error.strerror}") from error
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
            # The parser's own message would quote the file, and so perhaps a credential.
            raise ConfigError(
                f"{path} is not a valid kubeconfig. `kubectl config view` shows what is wrong."
            ) from None


def local_kubeconfig() -> Path:
    home = Path(os.environ.get("GRYVIA_HOME") or "~/.gryvia").expanduser()
    return (home / "local" / "kubeconfig").resolve()


def choose(name: str | None = None, kubeconfig: str | os.PathLike[str] | None = None) -> Context:
    """The named or current context of the first of these that exists.

    `kubeconfig`, `KUBECONFIG`, `~/.kube/config`, the local cluster, the pod's service account.
    """
    if listed := os.fspath(kubeconfig or os.environ.get("KUBECONFIG", "")):
        paths = [Path(each).expanduser().resolve() for each in listed.split(os.pathsep) if each]
        files = _existing(paths)
        if not files:
            local = local_kubeconfig() in paths
            fix = f"It is the local cluster's. {START_LOCAL}" if local else "Check KUBECONFIG."
            raise ConfigError(f"the kubeconfig {listed} does not exist. {fix}")
        return _select(name, files, _merge(files))

    for path in (Path("~/.kube/config").expanduser(), local_kubeconfig()):
        files = _existing([path])
        if (merged := _merge(files)).contexts:
            return _select(name, files, merged)
    if not name and "KUBERNETES_SERVICE_HOST" in os.environ and _existing([SERVICE_ACCOUNT]):
        return in_cluster()
    raise ConfigError(
        "there is no kubeconfig and no local cluster."
        " Start one with `gryvia local up`, or set KUBECONFIG."
    )


def _existing(paths: list[Path]) -> tuple[Path, ...]:
    # Unlike Path.exists, this does not raise for a folder that may not be entered.
    return tuple(path for path in dict.fromkeys(paths) if os.access(path, os.F_OK))


def _merge(files: tuple[Path, ...]) -> _Merged:
    merged = _Merged()
    for path in files:
        merged.add(path)
    return merged


def _anchored(settings: Json, folder: Path) -> Json:
    """Paths in a kubeconfig are relative to the file that holds them."""
    settings = settings | {k: str(folder / settings[k]) for k in _PATH_FIELDS if settings.get(k)}
    if (plugin := settings.get("exec")) and os.sep in plugin["command"]:
        settings["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return settings


def _select(name: str | None, files: tuple[Path, ...], merged: _Merged) -> Context:
    chosen = str(name or merged.current or "")
    if chosen not in merged.contexts:
        problem = f'no context "{chosen}"' if chosen else "no current context"
        known = ", ".join(merged.contexts)
        fix = f"Choose one with --context: {known}." if known else "It defines none."
        raise ConfigError(f"{os.pathsep.join(map(str, files))} has {problem}. {fix}")
    context = merged.contexts[chosen]
    cluster = merged.clusters.get(str(context.get("cluster")), {})
    if not cluster.get("server"):
        raise ConfigError(f'the context "{chosen}" names no cluster with a server')
    # The variable belongs to the current context: it must not send a job to another cluster.
    override = os.environ.get(BUS_VARIABLE) if chosen == str(merged.current) else None
    if override and _is_left_from_local(override, cluster):
        override = None
    return Context(
        name=chosen,
        cluster=cluster,
        user=merged.users.get(str(context.get("user")), {}),
        namespace=str(context.get("namespace") or "default"),
        bus_url=override or _bus_of(context),
        files=files,
    )


def _is_left_from_local(bus_url: str, cluster: Json) -> bool:
    """Whether `gryvia local env` set the bus, and the shell has since turned to another cluster."""
    try:
        local = _merge(_existing([local_kubeconfig()]))
        buses = [_bus_of(context) for context in local.contexts.values()]
    except ConfigError:
        return False
    servers = [each.get("server") for each in local.clusters.values()]
    return bus_url in buses and cluster["server"] not in servers


def _bus_of(context: Json) -> str | None:
    for extension in context.get("extensions") or ():
        match extension:
            case {"name": name, "extension": {"url": str(url)}} if name == BUS_EXTENSION:
                return url
            case {"name": name} if name == BUS_EXTENSION:
                raise ConfigError(f"the context's extension {BUS_EXTENSION} needs a url")
    return None


def in_cluster() -> Context:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    namespace = SERVICE_ACCOUNT / "namespace"
    return Context(
        name="in-cluster",
        cluster={
            "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
        },
        user={"tokenFile": str(SERVICE_ACCOUNT / "token")},
        namespace=namespace.read_text().strip() if namespace.exists() else "default",
        bus_url=os.environ.get(BUS_VARIABLE) or None,
    )

"""The processes of a local cluster: their command lines, environments and order."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from gryvia.local.addresses import DOMAIN, SERVICE_NETWORK
from gryvia.local.options import BUS_KEEPER
from gryvia.local.pools import AUTOSCALER
from gryvia.local.state import LOOPBACK, TRAINERS, Layout, State
from gryvia.schema.kinds import MUTATING_POLICY
from gryvia.schema.names import JOB_ADAPTER
from gryvia.schema.pools import to_text

ADDONS = "addons"
PRETEND_NODES = "nodes"
STAMPING = "MutatingAdmissionPolicy=true"
"""Beta and off by default. With it, a job from kubectl names its submitter too."""
# Otherwise the API server turns an exec into SPDY, which the local nodes do not speak.
_WEBSOCKETS_TO_NODES = "TranslateStreamCloseWebsocketRequests=false"
_MANY_NODES = 32
_CLIENT_LIMITS = {"kube-api-qps": 1000, "kube-api-burst": 1000}


class Tier(IntEnum):
    """A tier needs only those before it. Tiers start in this order and stop in the reverse."""

    STORE = 0
    API = 1
    ADDONS = 2
    NODES = 3
    CONTROLLERS = 4


@dataclass(frozen=True)
class Component:
    name: str
    tier: Tier
    argv: list[str]
    env: Mapping[str, str] = field(default_factory=dict)
    scheme: str | None = None
    """How its port is spoken to; None if it has no port."""
    ready_path: str | None = None
    grace: float = 10.0
    on_demand: bool = False
    """Whether the autoscaler starts it, and not `up`."""

    def environment(self) -> dict[str, str]:
        # etcd refuses to start if a variable and a flag both set one option.
        foreign = ("GRYVIA_", "KUBERNETES_", "ETCD_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        direct = ",".join(filter(None, [LOOPBACK, inherited.get("no_proxy")]))
        return inherited | {"no_proxy": direct, "NO_PROXY": direct} | dict(self.env)


def port_names(state: State) -> list[str]:
    fixed = ["etcd", "etcd-peer", "kube-apiserver", "nats", BUS_KEEPER, TRAINERS]
    return [*fixed, *_agents(state), *state.services, *_adapter(state)]


def heartbeat_seconds(state: State) -> int:
    """A kubelet's 10 s, stretched so that all nodes together renew at most 10 leases a second."""
    # Tests of node loss ask for a quicker one, since every grace is some multiple of it.
    return int(state.env.get("GRYVIA_LOCAL_HEARTBEAT_SECONDS", max(10, len(state.nodes) // 10)))


def components(layout: Layout, state: State) -> list[Component]:
    of_pools = {node.name for node in state.pool_nodes}
    argv = _python("gryvia.local.autoscaler", str(layout.root))
    autoscaler = Component(AUTOSCALER, Tier.CONTROLLERS, argv)
    return [
        _etcd(layout, state),
        *([] if state.published else _bus(layout, state)),
        _api_server(layout, state),
        _controller_manager(layout, state),
        _controller("kube-scheduler", layout, state, {}),
        Component(ADDONS, Tier.ADDONS, _python("gryvia.local.addons", str(layout.root))),
        *(
            Component(
                name,
                Tier.NODES,
                _python("gryvia.local.node", str(layout.root), name),
                scheme="https",
                ready_path="/readyz",
                on_demand=name in of_pools,
            )
            for name in _agents(state)
        ),
        *([autoscaler] if of_pools else []),
        *(_service(name, layout, state) for name in state.services),
        *(_gryvia_program(name, layout, state, state.env) for name in _adapter(state)),
    ]


def _adapter(state: State) -> list[str]:
    return [JOB_ADAPTER] if state.job_adapter else []


def _agents(state: State) -> list[str]:
    names = [node.name for node in state.nodes]
    lasting = [PRETEND_NODES] if state.pretend and names else names
    return lasting + [node.name for node in state.pool_nodes]


def _python(module: str, *args: str) -> list[str]:
    # -P, or the state folder's `nats` would shadow the library of that name.
    return [sys.executable, "-P", "-m", module, *args]


def _command(state: State, program: str, flags: Mapping[str, object]) -> list[str]:
    return [str(state.programs[program]), *(f"--{name}={value}" for name, value in flags.items())]


def _etcd(layout: Layout, state: State) -> Component:
    clients, peers = (f"https://{state.address(name)}" for name in ("etcd", "etcd-peer"))
    tls = {
        "cert-file": layout.credential("server.crt"),
        "key-file": layout.credential("server.key"),
        "trusted-ca-file": layout.credential("ca.crt"),
        "client-cert-auth": "true",
    }
    flags = {
        "data-dir": layout.etcd_data,
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "logger": "zap",
        # A lone member waits out an election time-out at every start.
        "heartbeat-interval": 50,
        "election-timeout": 250,
        **tls,
        **{f"peer-{name}": value for name, value in tls.items()},
    }
    env = {"ETCD_UNSUPPORTED_ARCH": "arm64"}  # etcd 3.4 asks for this on Arm
    if len(state.nodes) >= _MANY_NODES:
        # The API server then knows its cache to be current, and serves long lists from it. That
        # doubles an idle cluster's CPU time, which a small one is spared.
        env["ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL"] = "1s"
    argv = _command(state, "etcd", flags)
    return Component("etcd", Tier.STORE, argv, env, scheme="https", ready_path="/health")


def _api_server(layout: Layout, state: State) -> Component:
    credential = layout.credential
    flags: dict[str, object] = {
        "bind-address": "0.0.0.0" if state.published else LOOPBACK,
        "advertise-address": LOOPBACK,
        "secure-port": state.ports["kube-apiserver"],
        "endpoint-reconciler-type": "none",  # Endpoints may not hold a loopback address
        "tls-cert-file": credential("server.crt"),
        "tls-private-key-file": credential("server.key"),
        "anonymous-auth": "false",
        "token-auth-file": credential("tokens.csv"),
        "authorization-mode": "RBAC",
        "etcd-servers": f"https://{state.address('etcd')}",
        "etcd-cafile": credential("ca.crt"),
        "etcd-certfile": credential("client.crt"),
        "etcd-keyfile": credential("client.key"),
        "kubelet-preferred-address-types": "InternalIP",
        "kubelet-certificate-authority": credential("ca.crt"),
        "kubelet-client-certificate": credential("client.crt"),
        "kubelet-client-key": credential("client.key"),
        "service-account-issuer": f"https://kubernetes.default.svc.{DOMAIN}",
        "service-account-key-file": credential("service-account.key"),
        "service-account-signing-key-file": credential("service-account.key"),
        "service-cluster-ip-range": SERVICE_NETWORK,
        "allow-privileged": "true",
        "profiling": "false",
        "feature-gates": f"{STAMPING},{_WEBSOCKETS_TO_NODES}",
        "runtime-config": f"{MUTATING_POLICY.api_version}=true",
    }
    if state.audit:
        flags["audit-policy-file"] = credential("audit-policy.json")
        flags["audit-log-path"] = layout.audit_log
    return Component(
        "kube-apiserver",
        Tier.API,
        _command(state, "kube-apiserver", flags),
        scheme="https",
        ready_path="/readyz",
        grace=0,  # it keeps nothing, and on SIGTERM would wait a minute for watches to end
    )


def _controller_manager(layout: Layout, state: State) -> Component:
    flags = {
        "root-ca-file": layout.credential("ca.crt"),
        "service-account-private-key-file": layout.credential("service-account.key"),
        "node-monitor-grace-period": f"{5 * heartbeat_seconds(state)}s",
        "flex-volume-plugin-dir": layout.run / "volume-plugins",  # else made under /usr
    }
    return _controller("kube-controller-manager", layout, state, flags)


def _controller(name: str, layout: Layout, state: State, flags: Mapping[str, object]) -> Component:
    shared = {"kubeconfig": layout.kubeconfig_of(name), "leader-elect": "false", "secure-port": 0}
    return Component(
        name, Tier.CONTROLLERS, _command(state, name, {**shared, **_CLIENT_LIMITS, **flags})
    )


def _bus(layout: Layout, state: State) -> list[Component]:
    nats = [str(state.programs["nats-server"]), "--config", str(layout.credential("nats.conf"))]
    env = {
        "GRYVIA_ACCOUNTS_FILE": str(layout.nats_accounts),
        "GRYVIA_NATS_PID_FILE": str(layout.nats_pid),
        "GRYVIA_NATS_CHECK_URL": state.bus_url,
    }
    keeper = _gryvia_program(BUS_KEEPER, layout, state, env)
    return [Component("nats", Tier.STORE, nats, scheme="nats"), keeper]


def _service(name: str, layout: Layout, state: State) -> Component:
    env = {
        "GRYVIA_IDENTITY": "local",
        "GRYVIA_CHECKPOINT_GUARD": "true",
        "GRYVIA_GUARD_PORT": str(state.ports[TRAINERS]),
        "GRYVIA_TRAINER_ADDRESS": state.address(TRAINERS),
        "GRYVIA_ADMISSION_GATE": "true",
        "GRYVIA_RDMA_RESOURCE": "rdma/hca",
        "GRYVIA_MIN_RUN_SECONDS": "2",
        "GRYVIA_RESERVE_GANG_AFTER_SECONDS": "2",
        "GRYVIA_RESERVE_AFTER_SECONDS": "10",
        "GRYVIA_POOLS": to_text(pool.spec for pool in state.pools),
        "GRYVIA_POOL_ASK_AFTER_SECONDS": "2",
        "GRYVIA_POOL_RETRY_SECONDS": "5",
        **state.env,
        "GRYVIA_NATS_URL": state.bus_users[name].sign_in(state.bus_url),
    }
    return _gryvia_program(name, layout, state, env)


def _gryvia_program(name: str, layout: Layout, state: State, own: Mapping[str, str]) -> Component:
    env = {
        **own,
        "KUBECONFIG": str(layout.kubeconfig_of(name)),
        "GRYVIA_HTTP_ADDRESS": state.address(name),
    }
    module = "gryvia." + name.replace("-", "_")
    return Component(
        name, Tier.CONTROLLERS, _python(module), env, scheme="http", ready_path="/readyz"
    )

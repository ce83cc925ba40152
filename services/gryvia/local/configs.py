"""The configuration files that hold credentials, written afresh by every `up`."""

import base64
import json
import secrets

import yaml

from gryvia.access import adapter, roles
from gryvia.access.accounts import accounts_config
from gryvia.local.files import write_atomically
from gryvia.local.options import BUS_KEEPER, SERVICES
from gryvia.local.state import Layout, State
from gryvia.schema.names import BUS_EXTENSION, JOB_ADAPTER, SYSTEM_NAMESPACE, Service

ADMIN = "admin"
CONTEXT = "gryvia-local"
# Gryvia's own programs have only the rights that they have in any other cluster.
_SERVICE_ACCOUNTS = {name: roles.account_of(Service(name)) for name in SERVICES} | {
    BUS_KEEPER: roles.KEEPER_ACCOUNT,
    JOB_ADAPTER: adapter.ACCOUNT,
}
_USERS = (ADMIN, "kube-controller-manager", "kube-scheduler", "node", "addons", *_SERVICE_ACCOUNTS)

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}
    ],
}


def issue_tokens(state: State) -> None:
    for user in _USERS:
        state.tokens.setdefault(user, secrets.token_hex(24))


def write_configs(layout: Layout, state: State) -> None:
    write_atomically(
        layout.credential("tokens.csv"),
        "".join(f"{token},{_identity(user)}\n" for user, token in state.tokens.items()),
    )
    for user in _USERS:
        path = layout.kubeconfig if user == ADMIN else layout.kubeconfig_of(user)
        bus_url = state.nats_url if user == ADMIN else None
        write_atomically(path, kubeconfig(layout, state.api_url, state.tokens[user], bus_url))
    write_atomically(layout.credential("audit-policy.json"), json.dumps(_AUDIT_POLICY))
    nats = {
        "listen": state.address("nats"),
        "pid_file": str(layout.nats_pid),
        "authorization": {"timeout": 5},  # on a busy machine, a client can miss the usual 2 s
        "jetstream": {"store_dir": str(layout.nats_store)},
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in nats.items()]
    lines.append(f"include {layout.nats_accounts.name}")
    write_atomically(layout.credential("nats.conf"), "\n".join(lines) + "\n")
    if not layout.nats_accounts.exists():  # from here on it is the bus-keeper's
        write_atomically(layout.nats_accounts, accounts_config(state.bus_users.values()))


def _identity(user: str) -> str:
    """Name, uid and group, as the API server's token file has them."""
    if account := _SERVICE_ACCOUNTS.get(user):
        return f"{roles.user_name(SYSTEM_NAMESPACE, account)},{user},system:serviceaccounts"
    name = f"system:{user}" if user.startswith("kube-") else user
    return f"{name},{user},system:masters"


def kubeconfig(layout: Layout, server: str, token: str, bus_url: str | None = None) -> str:
    cluster = {
        "server": server,
        "certificate-authority-data": base64.b64encode(
            layout.credential("ca.crt").read_bytes()
        ).decode(),
    }
    context = {
        "cluster": CONTEXT,
        "user": CONTEXT,
        "namespace": "default",
        "extensions": [{"name": BUS_EXTENSION, "extension": {"url": bus_url}}] if bus_url else [],
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "contexts": [{"name": CONTEXT, "context": context}],
        "users": [{"name": CONTEXT, "user": {"token": token}}],
    }
    return yaml.safe_dump(config)

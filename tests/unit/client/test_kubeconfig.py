import os
import sys

import pytest
import yaml
from urllib3.util import parse_url

from gryvia.client import ConfigError
from gryvia.client.bus_connection import address
from gryvia.client.transport import proxy_for
from gryvia.kubeconfig import contexts
from gryvia.kubeconfig.contexts import Context, choose
from gryvia.kubeconfig.credentials import Credentials


@pytest.fixture(autouse=True)
def _no_surroundings(tmp_path, monkeypatch):
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    for name in (
        "KUBECONFIG",
        "GRYVIA_HOME",
        "GRYVIA_NATS_URL",
        "KUBERNETES_SERVICE_HOST",
        *proxies,
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


def write(path, *names, user=None, **context):
    config = {
        "current-context": names[0],
        "clusters": [{"name": n, "cluster": {"server": f"https://{path.name}"}} for n in names],
        "users": [{"name": n, "user": user or {}} for n in names],
        "contexts": [{"name": n, "context": {"cluster": n, "user": n, **context}} for n in names],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return path


def test_the_order_in_which_a_cluster_is_found(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="gryvia local up"):
        choose()

    monkeypatch.setattr(contexts, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    (tmp_path / "namespace").write_text("vision\n")
    assert (choose().server, choose().namespace) == ("https://[::1]:6443", "vision")

    write(tmp_path / ".gryvia/local/kubeconfig", "local")
    assert choose().is_local
    write(tmp_path / ".kube/config", "home")
    assert choose().name == "home"
    monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "listed", "listed")))
    assert choose().name == "listed"
    assert choose(kubeconfig=write(tmp_path / "given", "given")).name == "given"


def test_listed_files_merge_and_the_first_wins(tmp_path, monkeypatch):
    first = write(tmp_path / "first", "a")
    second = write(tmp_path / "sub/second", "b", "a", user={"tokenFile": "token"}, namespace="n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [first, tmp_path / "gone", second])))
    assert (choose().server, choose().namespace) == ("https://first", "default")
    assert choose("b").namespace == "n"
    assert choose("b").user == {"tokenFile": str(tmp_path / "sub/token")}
    with pytest.raises(ConfigError, match=r'no context "c". Choose one with --context: a, b'):
        choose("c")


def test_the_bus_variable_belongs_to_the_current_context(tmp_path, monkeypatch):
    bus = [{"name": "gryvia.io/bus", "extension": {"url": "nats://u:secret@own"}}]
    write(tmp_path / ".kube/config", "current", "other", extensions=bus)
    assert choose().bus_url == "nats://u:secret@own"
    assert "secret" not in repr(choose())
    monkeypatch.setenv("GRYVIA_NATS_URL", "nats://variable")
    assert choose().bus_url == choose("current").bus_url == "nats://variable"
    assert choose("other").bus_url == "nats://u:secret@own"


def test_the_local_clusters_bus_gets_no_jobs_for_another_cluster(tmp_path, monkeypatch):
    bus = [{"name": "gryvia.io/bus", "extension": {"url": "nats://local"}}]
    write(tmp_path / ".gryvia/local/kubeconfig", "local", extensions=bus)
    monkeypatch.setenv("GRYVIA_NATS_URL", "nats://local")
    assert choose(kubeconfig=write(tmp_path / "production", "p")).bus_url is None
    same_server = write(tmp_path / "ada/kubeconfig", "ada")
    assert choose(kubeconfig=same_server).bus_url == "nats://local"


@pytest.mark.parametrize("text", ["token: secret: x", "- secret", "users: [secret]", "\x00secret"])
def test_a_damaged_kubeconfig_is_named_but_not_quoted(tmp_path, text):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match="config is not a valid kubeconfig") as caught:
        choose(kubeconfig=path)
    assert "secret" not in str(caught.value).removeprefix(str(tmp_path))


@pytest.mark.parametrize(
    "url", ["nats://u:se@c/r,et@bus:4222", "secret@bus:4222", "tls://bus:4222"]
)
def test_a_bus_is_named_without_its_credentials(url):
    assert address(url) == "bus:4222"


def test_a_bus_url_without_a_host_is_not_shown_at_all():
    assert "secret" not in address("nats://user:secret")


def authorization(credentials: Credentials) -> str:
    return dict(credentials.headers())["Authorization"]


def plugin(script: str) -> Credentials:
    spec = {"command": sys.executable, "args": ["-c", script], "env": [{"name": "A", "value": "b"}]}
    return Credentials(Context("test", {}, {"exec": spec}))


@pytest.mark.parametrize(
    ("expiry", "tokens"), [("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00Z", 2)]
)
def test_a_plugin_is_asked_again_only_when_its_token_has_expired(expiry, tokens):
    status = f"{{'token': os.environ['A'] + str(os.getpid()), 'expirationTimestamp': '{expiry}'}}"
    credentials = plugin(f"import json, os; print(json.dumps({{'status': {status}}}))")
    given = {authorization(credentials), authorization(credentials)}
    assert len(given) == tokens
    assert all(header.startswith("Bearer b") for header in given)


@pytest.mark.parametrize(
    ("script", "problem"), [("exit(3)", "failed with exit code 3"), ("", "gave no ExecCredential")]
)
def test_a_failing_plugin(script, problem):
    with pytest.raises(ConfigError, match=problem):
        plugin(script).headers()


def test_an_auth_provider_gives_its_token(tmp_path):
    token = "e30.e30.e30"  # a JWT without an expiry
    provider = {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}
    context = choose(kubeconfig=write(tmp_path / "config", "a", user=provider))
    assert authorization(Credentials(context)) == f"Bearer {token}"


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("https://api.example.test", "", True),
        ("https://api.example.test", "other.test, .example.test", False),
        ("https://badexample.test", "example.test", True),
        ("https://192.0.2.7:6443", "192.0.2.0/24", False),
        ("https://api.example.test", "*", False),
        ("https://127.0.0.1:6443", "", False),
    ],
)
def test_which_servers_go_through_the_proxy(monkeypatch, server, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    monkeypatch.setenv("no_proxy", exempt)
    assert bool(proxy_for(parse_url(server))) is proxied

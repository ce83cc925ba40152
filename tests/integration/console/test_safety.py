"""The guard, and the viewer's rights, over plain HTTP."""

from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from gryvia.access import roles
from gryvia.client import Client, ForbiddenError
from gryvia.console.pods import files
from gryvia.console.viewer import Viewer
from gryvia.kubeconfig.contexts import choose
from tests.integration.console.conftest import PUBLIC_URL
from tests.support.clusters import eventually
from tests.support.consoles import PATIENCE, Member, Visitor, may_list_jobs, team_console
from tests.support.manifests import job, sh
from tests.support.spaces import fresh_space

PROXY_SECRET = "p" * 32
JSON = {"Accept": "application/json"}


@pytest.fixture(scope="module")
def lab(cluster):
    with fresh_space(cluster) as space:
        script = "trap exit TERM; echo a secret; sleep 600 & wait"
        space.create(job(command=sh(script), storage="standard"))
        space.until("train", "Running", timeout=PATIENCE)
        eventually(lambda: "a secret" in space.log(space.pods("train")[0]), PATIENCE)
        yield space


@pytest.fixture(scope="module")
def pod(lab):
    return f"/jobs/{lab.name}/train/pods/{lab.pods('train')[0]['metadata']['name']}"


@pytest.fixture
def admin(console):
    visitor = Visitor(console)
    assert visitor.follow_link(console.link()).status == 303
    return visitor


def test_a_link_works_once_and_nothing_works_without_one(console, pod):
    link, first, second = console.link(), Visitor(console), Visitor(console)
    assert urlsplit(link).hostname == "127.0.0.1"
    assert second.follow_link(link[:-1]).status == 401

    cookie = first.follow_link(link).headers["Set-Cookie"]

    assert {"HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert first.get(pod).status == 200
    assert second.follow_link(link).status == 401
    assert {second.get(path).status for path in (pod, "/", "/no-such-page")} == {401}
    assert second.get("/static/console.css").status == 200
    assert second.get("/static/../guard.py").status == 401


def test_only_its_own_names_are_answered(admin, pod):
    for host in ("rebound.example.test", "127.0.0.1.example.test", "example.test@127.0.0.1", ""):
        assert admin.get(pod, {"Host": host}).status == 421, host
    assert admin.get("/healthz", {"Host": "pod.example.test:8080"}).text == "ok"


def test_a_change_needs_the_sessions_token_and_the_consoles_origin(admin, console, pod):
    other = Visitor(console)
    other.follow_link(console.link())
    token = admin.csrf

    refused = [
        admin.post("/sign-out"),
        admin.post("/sign-out", csrf=other.csrf),
        admin.post("/sign-out", {"Origin": "http://127.0.0.1:1"}, csrf=token),
        admin.post("/sign-out", {"Origin": "null"}, csrf=token),
        admin.post("/sign-out", {"Sec-Fetch-Site": "same-site"}, csrf=token),
        admin.request("PUT", f"{pod}/files?folder=/data&name=x", b"x"),
        admin.get(pod, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}),
    ]

    assert [answer.status for answer in refused] == [403] * len(refused)
    linked = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert admin.get(pod, linked).status == 200


def test_every_answer_has_the_security_headers(admin, console, pod):
    paths = (pod, f"{pod}/logs/download", "/no-such-page")
    for answer in (*map(admin.get, paths), Visitor(console).get(pod)):
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Cache-Control"] == "no-store"


def test_signing_out_ends_the_session_and_its_streams(admin, console, pod):
    kept_cookie, stream = Visitor(console, admin.headers), admin.events(pod)
    assert next(stream)[0] == "page"

    assert admin.post("/sign-out", csrf=admin.csrf).status == 303

    assert kept_cookie.get(pod).status == 401
    assert "renew" not in [name for name, _ in stream]  # which is how a stream ends otherwise


def test_a_token_brings_its_own_rights_and_none_of_the_consoles(team, lab, pod):
    reads = [pod + page for page in ("", "/logs", "/logs/download", "/yaml", "/yaml/download")]
    reads += [f"{pod}/logs/new?after=2020-01-01T00:00:00Z,0", f"/jobs/{lab.name}/train/pods"]
    stranger = Visitor(team).sign_in(Member(lab).token)
    viewer = Visitor(team, {"Authorization": f"Bearer {Member(lab, roles.VIEWER).token}"})

    assert {stranger.get(path).status for path in reads} == {403}
    assert {viewer.get(path).status for path in reads} == {200}
    csrf = {"X-CSRF-Token": viewer.csrf}
    assert viewer.request("PUT", f"{pod}/files?folder=/data&name=x", b"x", csrf).status == 403
    assert viewer.post(f"{pod}/files", csrf, path="/data").status == 403
    for token in ("", "wrong", "two\nlines"):
        assert Visitor(team).post("/sign-in", token=token).status == 401


def test_at_its_public_address_the_cookie_is_for_https_and_leads_nowhere_else(team, lab):
    visitor = Visitor(team, {"Host": urlsplit(PUBLIC_URL).netloc, "Origin": PUBLIC_URL})

    answer = visitor.post("/sign-in?next=//example.test", token=Member(lab).token)

    assert answer.headers["Location"] == "/"
    assert answer.headers["Set-Cookie"].startswith("__Host-")
    assert "; Secure" in answer.headers["Set-Cookie"]


def test_a_stream_ends_when_its_viewers_role_is_taken_away(team, lab, pod):
    grace = Member(lab, roles.VIEWER)
    visitor = Visitor(team).sign_in(grace.token)
    streams = [visitor.events(path) for path in (pod, f"{pod}/logs")]
    assert {next(stream)[0] for stream in streams} == {"page"}

    grace.revoke()

    for *_, (name, html) in streams:
        assert (name, "You lack the right" in html) == ("over", True)


def test_a_bus_credential_lends_a_viewer_nothing(cluster, lab):
    admin = choose(kubeconfig=cluster.layout.kubeconfig)
    viewer = Viewer(replace(admin, user={"token": Member(lab, roles.VIEWER).token}))
    assert viewer.api.context.bus_url

    with closing(viewer):
        assert viewer.bus(lab.name)
        assert not viewer.bus("default")
        with pytest.raises(ForbiddenError):
            viewer.client(lab.name).cancel("train")
        with pytest.raises(ForbiddenError):
            viewer.client(lab.name).submit(job("other"))


def test_a_proxy_is_believed_only_with_its_secret_and_for_the_listed_groups(cluster, lab, pod):
    for group in ("vision", "unlisted"):
        binding = roles.binding(roles.VIEWER, lab.name, [roles.person("Group", group)])
        binding["metadata"]["name"] = group
        lab.create(binding)
    eventually(lambda: may_list_jobs(lab, "ada", "unlisted"))
    settings = {"GRYVIA_CONSOLE_PROXY_SECRET": PROXY_SECRET, "GRYVIA_CONSOLE_GROUPS": '["vision"]'}

    with team_console(cluster, **settings) as console:

        def status(user="ada", groups="other, vision", secret=PROXY_SECRET):
            names = ("X-Forwarded-User", "X-Forwarded-Groups", "X-Gryvia-Proxy-Secret")
            headers = dict(zip(names, (user, groups, secret), strict=True))
            return Visitor(console, headers).get(pod).status

        assert status() == 200
        assert {status(secret=""), status(secret="q" * 32)} == {403}
        assert {status(groups="unlisted"), status(groups="system:masters")} == {403}
        assert {status(user=""), status(user="system:kube-controller-manager")} == {403}


def test_a_copy_beyond_the_limit_or_to_a_wrong_place_is_refused_and_changes_nothing(admin, pod):
    sent = JSON | {"X-CSRF-Token": admin.csrf}

    def upload(query, body=b"old", **headers):
        return admin.request("PUT", f"{pod}/files?{query}", body, sent | headers)

    assert upload("folder=/data&name=model").status == 200
    too_long = upload("folder=/data&name=model", **{"Content-Length": str(files.MOST_BYTES + 1)})
    assert (too_long.status, files.LIMIT in too_long.text) == (400, True)
    for wrong in ("folder=/data&name=../x", "folder=/data/..&name=x", "folder=&name=x", "folder=/"):
        assert upload(wrong).status == 400, wrong
    assert admin.post(f"{pod}/files", sent, path="/data/model").body == b"old"


def test_a_download_is_cut_off_when_the_right_to_it_goes(team, lab, pod):
    ada = Member(lab, roles.USER)
    visitor = Visitor(team).sign_in(ada.token)
    with Client(lab.name, kubeconfig=lab.cluster.layout.kubeconfig) as client:
        script = f"truncate -s {files.MOST_BYTES} /data/most; truncate -s 3G /data/more"
        client.exec("train", sh(script)).check_returncode()
    form = {"X-CSRF-Token": visitor.csrf, "Content-Type": "application/x-www-form-urlencoded"}
    assert files.LIMIT in visitor.post(f"{pod}/files", form, path="/data/more").text

    with visitor.open("POST", f"{pod}/files", "path=/data/most", form) as answer:
        assert answer.read(10) == bytes(10)
        ada.revoke()
        ada.grant(roles.VIEWER)
        eventually(lambda: "You may not copy files" in visitor.get(f"{pod}/files").text, PATIENCE)
        rest = 0
        with suppress(ConnectionError):
            while piece := answer.read(2**20):
                rest += len(piece)

    assert rest < files.MOST_BYTES // 10

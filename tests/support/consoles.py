"""Consoles as their users start them, a plain HTTP visitor, and people to visit as."""

import json
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlencode, urlsplit

from gryvia.access import roles
from gryvia.schema import kinds
from tests.support.clusters import eventually

PATIENCE = 60
UNAVAILABLE = 503
"""What a console answers when its watch is a few seconds late, as on a busy machine."""


@dataclass
class Console:
    url: str
    process: subprocess.Popen
    unused_link: str | None = None

    def link(self):
        """A one-time link that has not been used, from the console's terminal."""
        link, self.unused_link = self.unused_link, None
        if not link:
            Visitor(self).post("/sign-in")
        return link or self.process.stdout.readline().strip()


@contextmanager
def _running(argv, env, log):
    with (
        log.open("w") as errors,
        subprocess.Popen(
            argv, env=env, text=True, stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


@contextmanager
def local_console(cluster, *options, env=None):
    """`gryvia console`, as the administrator unless `env` names another kubeconfig."""
    argv = [sys.executable, "-m", "gryvia.cli", "console", "--no-browser", *options]
    log = cluster.home / f"console-{secrets.token_hex(4)}.log"
    with _running(argv, cluster.environ() | (env or {}), log) as process:
        link = process.stdout.readline().strip()
        assert link, log.read_text()
        yield Console(link.partition("/sign-in")[0], process, link)


@contextmanager
def team_console(cluster, **variables):
    """As the chart runs it, but with the administrator's credentials, which it must never lend."""
    env = cluster.environ() | {"GRYVIA_HTTP_ADDRESS": "127.0.0.1:0"} | variables
    log = cluster.home / f"console-{secrets.token_hex(4)}.log"
    with _running([sys.executable, "-m", "gryvia.console"], env, log) as process:
        port = eventually(lambda: re.findall(r'"port": (\d+)', log.read_text())[0], PATIENCE)
        yield Console(f"http://127.0.0.1:{port}", process)


class Member:
    """A service account of the space, with one of Gryvia's roles there or with none."""

    def __init__(self, space, role=None):
        self._space, self._account = space, f"member-{secrets.token_hex(3)}"
        self.name = roles.user_name(space.name, self._account)
        space.create(kinds.SERVICE_ACCOUNT.manifest({"name": self._account}))
        path = kinds.SERVICE_ACCOUNT.path(space.name, self._account, "token")
        self.token = space.api.request("POST", path, {"spec": {}})["status"]["token"]
        if role:
            self.grant(role)

    def grant(self, role):
        space = self._space
        binding = roles.binding(
            role, space.name, [roles.service_account(space.name, self._account)]
        )
        binding["metadata"]["name"] = self._account
        space.create(binding)
        eventually(lambda: may_list_jobs(space, self.name), PATIENCE)

    def revoke(self):
        self._space.delete(kinds.ROLE_BINDING, self._account)
        eventually(lambda: not may_list_jobs(self._space, self.name), PATIENCE)


def may_list_jobs(space, user, *groups):
    act = {"verb": "list", "group": kinds.GROUP, "resource": kinds.AI_JOB.plural}
    spec = {"user": user, "groups": groups, "resourceAttributes": act | {"namespace": space.name}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return space.api.request("POST", path, {"spec": spec})["status"]["allowed"]


@dataclass
class Answer:
    status: int
    headers: object
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Visitor:
    """Keeps one cookie, follows no redirect, and sends whichever headers it is told to."""

    def __init__(self, console, headers=None):
        self._address, self.headers = urlsplit(console.url).netloc, dict(headers or {})

    def open(self, method, path, body=None, headers=None) -> HTTPResponse:
        connection = HTTPConnection(self._address, timeout=PATIENCE)
        sent = self.headers | {"Connection": "close"} | (headers or {})
        connection.request(method, path, body, sent)
        response = connection.getresponse()
        if cookie := response.headers["Set-Cookie"]:
            self.headers["Cookie"] = cookie.partition(";")[0]
        return response

    def request(self, method, path, body=None, headers=None):
        with self.open(method, path, body, headers) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        def answered():
            answer = self.request("GET", path, headers=headers)
            assert answer.status != UNAVAILABLE, answer.text
            return answer

        return eventually(answered, PATIENCE)

    def post(self, path, headers=None, /, **fields):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.request("POST", path, urlencode(fields), form | (headers or {}))

    def sign_in(self, token):
        assert self.post("/sign-in", token=token).status == 303
        return self

    def follow_link(self, link):
        return self.get(link[link.index("/sign-in") :])

    @property
    def csrf(self):
        return re.findall(r'name="csrf" content="([^"]+)"', self.get("/no-such-page").text)[0]

    def events(self, path):
        """A live page's events as (name, data), until its end. Passing trouble is left out."""
        with self.open("GET", path, headers={"Accept": "text/event-stream"}) as stream:
            assert stream.status == 200, stream.read()
            for line in stream:
                if line.startswith(b"event: ") and line != b"event: trouble\n":
                    yield line[7:].decode().strip(), json.loads(next(stream)[6:])

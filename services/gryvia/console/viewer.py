"""Who is looking, and their own way to the cluster. The console has no other.

All of this blocks, as the client does, and so belongs in a thread.
"""

import logging
import re
import secrets
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from aiohttp import web

from gryvia.access.credentials import TEAM_SECRET
from gryvia.client import Client, ForbiddenError
from gryvia.client.bus import Bus
from gryvia.client.doctor.rights import OWN_REVIEW
from gryvia.client.link import Link
from gryvia.kubeconfig.contexts import Context
from gryvia.schema.kinds import AI_JOB, SECRET, SELF_REVIEW, Kind

REQUEST_SECONDS = 15
TRUST_SECONDS = 5.0
"""How long an answer about a right is reused, and so how long a revoked one can last."""
_MOST_ANSWERS = 1000

_log = logging.getLogger("gryvia.console")


class Act(NamedTuple):
    """Something to have the right to, in one namespace or else in all."""

    verb: str
    kind: Kind
    namespace: str | None = None
    subresource: str | None = None
    name: str | None = None

    def __str__(self) -> str:
        resource = "/".join(filter(None, [self.kind.plural, self.subresource]))
        place = f' in the namespace "{self.namespace}"' if self.namespace else ""
        return f"{self.verb} {resource}{place}"


class Viewer(Link):
    """A link on which the bus adds nothing to the viewer's rights in Kubernetes.

    A bus credential is a whole team's, and stays connected when one member's role is taken away.
    So commands go through the API, and the bus is asked only about jobs that the viewer may list.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context, _log.debug, REQUEST_SECONDS)
        self.namespace = context.namespace
        """The one to show first."""
        self.csrf_token = secrets.token_urlsafe(32)
        self.is_closed = False
        self._answers: dict[Act, tuple[bool, float]] = {}
        self._bus_lock = threading.Lock()

    @classmethod
    def identified(cls, context: Context, namespaces: Sequence[str] = ()) -> Self:
        """Once the cluster has said who this is. They start in the first namespace open to them."""
        viewer = cls(context)
        try:
            viewer.user_name = viewer._ask_name()
            if namespaces:
                own = re.findall("^system:serviceaccount:([^:]+):", viewer.name)
                places = [*own, *namespaces]
                viewer.namespace = next(filter(viewer._may_list_jobs, places), places[0])
        except BaseException:
            viewer.close()
            raise
        return viewer

    def is_known(self) -> bool:
        """Whether the cluster still accepts the credentials."""
        try:
            return self._ask_name() == self.user_name
        except ForbiddenError:
            return False

    @property
    def name(self) -> str:
        """Known since signing in, so this does not block."""
        return self.user_name or self.api.context.name

    def client(self, namespace: str | None = None) -> Client:
        """It costs nothing to make, shares the viewer's connections, and must not be closed."""
        return Client.over(self, namespace or self.namespace)

    def may(self, act: Act) -> bool:
        """As the API server says. Ask before showing what an earlier request or a watch brought."""
        is_allowed, until = self._answers.get(act, (False, 0.0))
        if (now := time.monotonic()) >= until:
            is_allowed = self._review(act)
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            self._answers[act] = is_allowed, now + TRUST_SECONDS
        return is_allowed

    def require(self, *acts: Act) -> None:
        for act in acts:
            if not self.may(act):
                raise ForbiddenError(f"{self.name} may not {act}")

    def bus(self, namespace: str) -> Bus | None:
        needs = [Act("list", AI_JOB, namespace)]
        if not self.api.context.bus_url:  # else the credential is from the viewer's own kubeconfig
            needs.append(Act("get", SECRET, namespace, name=TEAM_SECRET))
        if not all(map(self.may, needs)):
            return None
        with self._bus_lock:
            if not (bus := super().bus(namespace)):
                del self._endpoints[namespace]  # a session outlasts the wait for a grant
            return bus

    def command_bus(self, namespace: str) -> None:
        return None

    def close(self) -> None:
        self.is_closed = True
        super().close()

    def _ask_name(self) -> str:
        review = self.api.create(SELF_REVIEW, SELF_REVIEW.manifest({}))
        return str(review["status"]["userInfo"]["username"])

    def _may_list_jobs(self, namespace: str) -> bool:
        return self.may(Act("list", AI_JOB, namespace))

    def _review(self, act: Act) -> bool:
        attributes = {
            "verb": act.verb,
            "group": act.kind.group,
            "resource": act.kind.plural,
            "subresource": act.subresource,
            "namespace": act.namespace,
            "name": act.name,
        }
        review = OWN_REVIEW.manifest({}, spec={"resourceAttributes": attributes})
        try:
            return bool(self.api.create(OWN_REVIEW, review)["status"]["allowed"])
        except ForbiddenError:  # the token has expired, or its owner is gone
            return False


VIEWER = web.RequestKey("viewer", Viewer)


def viewer_of(request: web.Request) -> Viewer:
    return request[VIEWER]

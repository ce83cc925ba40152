"""A team gets in, works with rights in one namespace only, is kept from another, and is put out."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from itertools import count

import nats
import pytest
import yaml

from gryvia.access.credentials import Credential, Role
from gryvia.client import Client, bus
from gryvia.schema import kinds, subjects
from gryvia.schema.events import CATALOGUE
from tests.integration.cli.user import FOREVER, User, job
from tests.support.clusters import eventually, running_cluster
from tests.support.people import Person
from tests.support.spaces import Space

_numbers = count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    services = ("ai-operator", "quota-operator", "cost-meter")
    with running_cluster(tmp_path_factory.mktemp("home"), services=services) as cluster:
        yield cluster


class Team:
    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"team-{next(_numbers)}"
        self.admin = User.in_new_namespace(cluster, self.name)
        self.space = Space(cluster, self.name)
        self.member = self.grant(f"ada-{self.name}")

    def grant(self, name, flags=""):
        self.admin.run(f"access grant --user {name} {flags}")
        user = User(self.cluster, self.name, Person(self.cluster, name).env)
        eventually(
            lambda: (
                Person(self.cluster, name).kubectl("get", "aijob", "-n", self.name).returncode == 0
            )
        )
        return user

    @property
    def url(self):
        secret = self.space.get(kinds.SECRET, "gryvia-bus")
        return Credential.from_secret(secret).sign_in(self.cluster.state().bus_url)


@pytest.fixture
def team(cluster):
    return Team(cluster)


@pytest.fixture(scope="module")
def other(cluster):
    other = Team(cluster)
    other.member.submit(job("secret-work", FOREVER))
    other.member.sees("secret-work", "Running")
    return other


@asynccontextmanager
async def connected(url, **options):
    """A plain connection, and a queue of the server's complaints."""
    complaints = asyncio.Queue()
    async with await nats.connect(
        url, error_cb=complaints.put, allow_reconnect=False, **options
    ) as client:
        yield client, complaints


async def next_complaint(complaints):
    return str(await asyncio.wait_for(complaints.get(), 10)).lower()


def test_a_member_does_everything_with_rights_in_one_namespace(team):
    ada = team.member
    done = ada.run("submit -f - --logs", job("quick", "echo hello"))
    assert done.stdout == "hello\n"
    assert "Note:" not in done.stderr
    ada.submit(job("long", FOREVER))
    ada.sees("long", "Running")
    ada.run("suspend long")
    ada.sees("long", "Suspended")
    assert eventually(lambda: ada.run("logs long --attempt 1").stdout) == "up\n"
    ada.run("resume long")
    ada.run("cancel long --yes")
    ada.run("wait long", exits=3)

    assert [row[0] for row in ada.rows("list jobs")] == ["quick", "long"]
    assert ada.json("queue")["items"] == []
    assert f"claimed as ada-{team.name}" in ada.run("status quick").stdout
    assert team.name in ada.run("cost").stdout
    assert "needs the right to list nodes" in ada.run("capacity", exits=1).stderr
    assert "needs the right to read quotas" in ada.run("quota", exits=1).stderr
    assert "forbidden" in ada.run("list jobs -A", exits=1).stderr
    assert "forbidden" in ada.run("access grant --user eve", exits=1).stderr

    ada.run("delete job quick long --yes")
    assert eventually(lambda: "deleted" in ada.run("events quick").stdout)  # only the bus has it


def test_a_viewer_looks_and_changes_nothing(team):
    team.member.run("submit -f - --wait", job("done", "echo hello"))
    viewer = team.grant("vic", "--viewer")

    assert viewer.run("logs done").stdout == "hello\n"
    assert "succeeded" in viewer.run("events done").stdout
    assert "forbidden" in viewer.run("submit -f -", job("mine"), exits=1).stderr
    assert "forbidden" in viewer.run("delete job done --yes", exits=1).stderr
    assert (
        Person(team.cluster, "vic").kubectl("get", "secret/gryvia-bus", "-n", team.name).returncode
    )
    assert viewer.stored() == ["done"]


@pytest.mark.parametrize("line", ["submit -f -", "cancel secret-work --yes", "events", "events -f"])
def test_the_cli_says_that_one_teams_credential_is_refused_in_another(
    team, other, line, monkeypatch
):
    monkeypatch.setattr(bus, "REPLY_SECONDS", 3600)  # so a time-out cannot pass for the refusal
    # With an administrator's kubeconfig, so that only the bus can be what refuses.
    intruder = User(team.cluster, other.name, {"GRYVIA_NATS_URL": team.url})

    result = intruder.run(line, job("intruder"), exits=1)

    assert f'this credential is for the namespace "{team.name}"' in result.stderr
    assert "secret-work" not in result.stdout
    assert other.admin.stored() == ["secret-work"]
    assert other.space.status("secret-work")["phase"] == "Running"


@pytest.mark.parametrize("line", ["status", "logs", "events", "cancel --yes", "delete job --yes"])
def test_a_member_cannot_reach_another_namespace_through_kubernetes(team, other, line):
    intruder = User(team.cluster, other.name, team.member.env)
    assert "forbidden" in intruder.run(f"{line} secret-work", exits=1).stderr


async def test_a_team_hears_only_itself_and_cannot_speak_for_a_service(team, other):
    async with connected(team.url) as (client, complaints):
        for subject in (subjects.event(other.name), subjects.ALL_EVENTS, ">", "gryvia.commands.>"):
            await client.subscribe(subject)
            assert f'violation for subscription to "{subject}"' in await next_complaint(complaints)
        for subject in (
            subjects.event(team.name, "mine", "admitted"),
            f"$JS.API.STREAM.PURGE.{subjects.STREAM}",
            subjects.pull("cost-meter"),
        ):
            await client.publish(subject, b"{}")
            assert f'publish to "{subject.lower()}"' in await next_complaint(complaints)

        own = await client.subscribe(subjects.event(team.name))
        await client.flush()
        await asyncio.to_thread(team.member.submit, job("mine", suspend=True))
        assert (await own.next_msg(10)).subject == subjects.event(team.name, "mine", "submitted")


@pytest.mark.parametrize("who", ["team", "subscriber"])
async def test_a_reply_subject_does_not_reach_the_stream(team, other, who):
    forged = subjects.event(other.name, "secret-work", "admitted")
    targets = [forged, *(f"$JS.API.STREAM.{act}.{subjects.STREAM}" for act in ("PURGE", "DELETE"))]
    url, asked = team.url, [subjects.query(team.name, "replay")]
    if who == "subscriber":
        url = team.admin.run(f"access grant --subscriber {team.name}").stdout.strip()
        consumer = subjects.consumer(team.name, team.name)
        asked += [subjects.consumer_info(consumer), subjects.pull(consumer)]
    await asyncio.to_thread(team.member.submit, job("mine", suspend=True))
    before = await asyncio.to_thread(other.space.events, "secret-work")

    async with connected(url) as (client, complaints):
        if who == "subscriber":
            opening = json.dumps({"action": "open", "start": "beginning"}).encode()
            reply = await client.request(subjects.subscription(team.name, team.name), opening, 10)
            assert json.loads(reply.data)["ok"]
        for subject in asked:
            for target in targets:
                await client.publish(subject, b"{}", reply=target)
            # An empty reply to this one would acknowledge another consumer's event.
            await client.publish(
                subject, b"{}", reply=f"$JS.ACK.{subjects.STREAM}.cost-meter.1.1.1.1.0"
            )
            assert "violation for publish with reply" in await next_complaint(complaints)
        assert json.loads((await client.request(asked[0], b"{}", 10)).data)["ok"]

    assert before
    assert await asyncio.to_thread(other.space.events, "secret-work") == before


@pytest.mark.parametrize("service", [each.service for each in CATALOGUE.values()])
async def test_a_service_publishes_only_its_own_events(cluster, service):
    state = cluster.state()
    foreign = [t for each in CATALOGUE.values() if each.service != service for t in each.events]
    async with connected(state.bus_users[service].sign_in(state.bus_url)) as (client, complaints):
        for subject in (
            *(subjects.event("default", "train", event_type) for event_type in foreign),
            subjects.command("default", "submit"),
            f"$JS.API.STREAM.DELETE.{subjects.STREAM}",
        ):
            await client.publish(subject, b"{}")
            assert f'publish to "{subject.lower()}"' in await next_complaint(complaints)


async def test_revoking_a_member_ends_the_credential_that_they_knew_and_no_teammates_work(team):
    leaving, kept = await asyncio.to_thread(team.grant, "bob"), team.url
    stays = Person(team.cluster, f"ada-{team.name}")
    notices = []
    with Client(team.name, kubeconfig=stays.kubeconfig, notify=notices.append) as teammate:
        teammate.submit(yaml.safe_load(job("before", suspend=True)))
        async with connected(kept) as (client, _):
            team.admin.run("access revoke --user bob")
            await asyncio.to_thread(eventually, lambda: client.is_closed)
        teammate.submit(yaml.safe_load(job("after", suspend=True)))
        # Claimed, and so it came over the bus.
        assert teammate.get("after").submitter.verified is False
    assert notices == []

    leaving.env["GRYVIA_NATS_URL"] = kept
    refusal = leaving.run("submit -f -", job("late"), exits=1).stderr
    assert "does not accept the credentials" in refusal
    assert "forbidden" in refusal
    assert team.admin.stored() == ["after", "before"]


def test_grants_are_listed_and_go_with_their_team(team):
    team.admin.run("access grant --group vision --service-account ci")
    url = team.admin.run(f"access grant --subscriber {team.name}").stdout
    assert team.admin.run(f"access grant --subscriber {team.name}").stdout == url
    assert team.admin.rows("access list") == [
        [team.name, "credential", "-", f"namespace-{team.name}"],
        [team.name, "subscriber", "-", team.name],
        [team.name, "user", "User", f"ada-{team.name}"],
        [team.name, "user", "ServiceAccount", "ci"],
        [team.name, "user", "Group", "vision"],
    ]
    assert "was granted nothing" in team.admin.run("access revoke --user ad", exits=1).stderr
    assert "--yes" in team.admin.run("access revoke", exits=1).stderr

    team.admin.run("access revoke --yes")
    assert [row[1] for row in team.admin.rows("access list")] == ["subscriber"]
    assert not team.space.find(kinds.SECRET, "gryvia-bus")

    team.cluster.api.delete(kinds.NAMESPACE, team.name)
    eventually(lambda: team.name not in team.admin.run("access config").stdout, 60)


def test_a_grant_that_would_give_more_than_it_seems_to_is_refused(cluster, team):
    before = team.admin.rows("access list")
    demotion = team.admin.run(f"access grant --user ada-{team.name} --viewer", exits=1)
    assert "may run jobs" in demotion.stderr
    assert team.admin.rows("access list") == before

    system = User(cluster, "gryvia-system")
    assert "a namespace of its own" in system.run("access grant --user bob", exits=2).stderr
    assert not Space(cluster, "gryvia-system").find(kinds.ROLE_BINDING, "gryvia-user")


def test_a_damaged_secret_costs_only_its_own_user_the_bus(cluster, team, other):
    lost, name = team.url, f"gryvia-bus-namespace-{team.name}"
    damage = {"stringData": {"password": '"}, include /etc/passwd'}}
    cluster.api.patch(kinds.SECRET, name, damage, "gryvia-system")

    holder = User(cluster, team.name, {"GRYVIA_NATS_URL": lost})
    eventually(lambda: "does not accept the credentials" in holder.run("events").stderr)
    # NATS 2.9 may lose a reply while it reloads its accounts.
    eventually(lambda: other.member.run("events").stderr == "", 60)

    assert f"the Secret {name} is no bus credential" in team.admin.run("access grant").stderr
    eventually(lambda: team.member.run("events").stderr.startswith("No events"), 60)


def test_the_keeper_reloads_again_while_a_guest_gets_no_reply(cluster, other):
    def repairs():
        return cluster.log_path("bus-keeper").read_text().count("reloading again")

    before = repairs()
    newcomer = Credential(role=Role.SUBSCRIBER, name="newcomer")
    operator = next(each.pid for each in cluster.status() if each.name == "ai-operator")
    os.kill(operator, signal.SIGSTOP)  # NATS cannot be made to lose replies on demand
    try:
        cluster.api.create(newcomer.to_secret("gryvia-system"))
        eventually(lambda: repairs() > before)
    finally:
        os.kill(operator, signal.SIGCONT)

    eventually(lambda: other.member.run("events").stderr == "")

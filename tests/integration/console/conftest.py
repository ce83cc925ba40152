"""One cluster, two consoles and one Chromium for the whole folder. Browser tests are `slow`."""

from contextlib import ExitStack

import pytest

from tests.support.browsers import running_chromium, watched_page
from tests.support.clusters import running_cluster
from tests.support.consoles import local_console, team_console
from tests.support.spaces import fresh_space

PUBLIC_URL = "https://console.example.test"


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    home, workdir = tmp_path_factory.mktemp("console"), tmp_path_factory.mktemp("project")
    with running_cluster(home, workdir=workdir) as running:
        yield running


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as fresh:
        yield fresh


@pytest.fixture(scope="package")
def console(cluster):
    """`gryvia console`, as the administrator."""
    with local_console(cluster) as running:
        yield running


@pytest.fixture(scope="package")
def team(cluster):
    """The console that takes tokens."""
    with team_console(cluster, GRYVIA_CONSOLE_URL=PUBLIC_URL) as running:
        yield running


@pytest.fixture(scope="package")
def browser(cluster):
    """After the cluster, which cannot fetch its programs under the browser's event loop."""
    with running_chromium() as running:
        yield running


@pytest.fixture
def page(browser, console):
    """The administrator's, signed in by a one-time link."""
    with watched_page(browser, console) as tab:
        tab.request.get(console.link(), max_redirects=0)
        yield tab


@pytest.fixture
def page_of(browser, team):
    """Gives a `Member` a page of the team's console."""
    with ExitStack() as pages:

        def sign_in(member):
            tab = pages.enter_context(watched_page(browser, team))
            tab.request.post("/sign-in", form={"token": member.token}, max_redirects=0)
            return tab

        yield sign_in

"""Signing in and out, in a browser."""

import pytest
from playwright.sync_api import expect

from gryvia.access import roles
from tests.support.browsers import watched_page
from tests.support.consoles import Member

pytestmark = pytest.mark.slow


def test_a_token_leads_to_the_page_that_was_asked_for_until_signing_out(browser, team, space):
    ada = Member(space, roles.VIEWER)
    with watched_page(browser, team) as page:
        page.goto(f"/jobs?namespace={space.name}")
        page.get_by_label("Token").fill("not-a-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("does not accept that token")

        page.get_by_label("Token").fill(ada.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("banner")).to_contain_text(ada.name)
        expect(page).to_have_url(f"/jobs?namespace={space.name}")

        page.get_by_role("button", name="Signed in as").click()
        page.get_by_role("menuitem", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert page.goto("/jobs").status == 401

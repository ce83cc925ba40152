"""Headless Chromium, whose pages may neither fail in a script nor reach beyond their console."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.clusters import eventually
from tests.support.consoles import PATIENCE, UNAVAILABLE

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PATIENCE_MS = PATIENCE * 1000


@contextmanager
def running_chromium():
    """While it runs, this thread has an event loop, and so cannot call `asyncio.run`."""
    if not (program := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip(f"the browser tests need one of these on PATH: {', '.join(PROGRAMS)}")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, console, **options):
    """A tab with cookies of its own, whose `goto` takes a path. Options are a context's."""
    faults = []

    def stop_foreign(route):
        faults.append(f"a request to {route.request.url}")
        route.abort()

    def note_violation(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    options = {"viewport": {"width": 1280, "height": 800}, "timezone_id": "UTC"} | options
    with browser.new_context(base_url=console.url, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: not url.startswith(f"{console.url}/"), stop_foreign)
        context.on("weberror", lambda failure: faults.append(f"a script failed: {failure.error}"))
        context.on("console", note_violation)
        yield context.new_page()
    assert not faults


def open_live(page, path):
    """Until its updates arrive. `window.wasNotReloaded` is then true for as long as that is so."""
    eventually(lambda: page.goto(path).status != UNAVAILABLE, PATIENCE)
    expect(page.locator("#pulse")).to_have_text("Live")
    page.evaluate("window.wasNotReloaded = true")

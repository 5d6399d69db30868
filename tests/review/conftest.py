import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from support.browser import CHROMIUM, chromium

from holdgate import Project

PATIENCE = 60_000  # milliseconds, for a busy machine


@pytest.fixture(scope="module")  # Playwright runs an event loop, which other tests must not find
def browser():
    if not CHROMIUM:
        assert os.environ.get("HOLDGATE_TEST_BROWSER") != "required", "Chromium is not on PATH"
        pytest.skip("The review page is tested in Chromium, which is not on PATH. On Debian: apt install chromium")
    expect.set_options(timeout=PATIENCE)
    with chromium() as running:
        yield running


@pytest.fixture
def tabs(browser):
    """A browser with nothing stored. No script in it may fail, break the content policy, or ask another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield context
    assert faults == []


@pytest.fixture
def visit(tabs):
    """Starts the page of a team's project, and opens it."""
    with ExitStack() as running:

        def visit(team, view=""):
            review = running.enter_context(Project(team.root, progress=False).review(port=0))
            page = tabs.new_page()
            page.goto(review.url + view)
            return page

        yield visit

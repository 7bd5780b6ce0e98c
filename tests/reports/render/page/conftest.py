"""Opens report.html in headless Chromium."""

import os
import shutil

import pytest

from reports.render.page.page_driver import (
    LAPTOP,
)
from torchcase_reports.render.page import render_page


@pytest.fixture(scope="session")
def page():
    """Shared, because a new one costs more than most of these tests."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH: run .ci/install-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser itself can reach a network.
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser.new_page()


@pytest.fixture
def show(page, tmp_path):
    """Opens a triage's page. Any error in it, or request from it, fails the test."""
    problems = []
    file = tmp_path / "report.html"
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.startswith(file.as_uri()) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_page(decided, screen=LAPTOP, link=""):
        file.write_text(render_page(decided))
        page.set_viewport_size(screen)
        page.goto(file.as_uri() + link)
        return page

    yield open_page
    page.evaluate("localStorage.clear()")
    page.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not problems

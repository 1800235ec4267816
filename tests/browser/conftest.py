"""Chromium against a real host. A test fails on any console error or serious axe finding.

`page` is signed in to `host` as its owner, and takes relative addresses: page.goto("/tasks").
"""

import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=15_000)


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        why = "The browser tests need chromium on PATH."
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def audit():
    """Check a page as it stands. Each open page is also checked when its test ends."""

    def check(page):
        found = Axe().run(page).response["violations"]
        serious = [it for it in found if it["impact"] in ("serious", "critical")]
        assert not [(it["id"], [node["html"] for node in it["nodes"][:3]]) for it in serious]

    return check


@pytest.fixture
def console_errors():
    """A test that provokes one, as with a page that is not found, takes it out of this list."""
    errors = []
    yield errors
    assert not errors


@pytest.fixture
def browse(chromium, audit, console_errors):
    """browse(host) is a new browser's page, signed in with `host.token` unless told otherwise.

    Other options are Playwright's, such as locale="zh-CN" or color_scheme="dark".
    """
    contexts = []

    def note(message):
        if message.type == "error":
            console_errors.append(f"{message.text} ({message.location['url']})")

    def open_browser(host, *, signed_in=True, phone=False, **options):
        usual = {"base_url": host.url, "timezone_id": "UTC", "reduced_motion": "reduce"}
        context = chromium.new_context(**usual | (PHONE if phone else {}) | options)
        contexts.append(context)
        context.on("console", note)
        context.on("weberror", lambda it: console_errors.append(str(it.error)))
        page = context.new_page()
        if signed_in:
            page.goto("/sign-in")
            page.locator("[name=token]").fill(host.token)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda url: "/sign-in" not in url)
        return page

    yield open_browser
    try:
        for context in contexts:
            for page in context.pages:
                if page.url.startswith("http"):
                    audit(page)
    finally:
        for context in contexts:
            context.close()


@pytest.fixture
def page(host, browse):
    return browse(host)

"""Headless Chromium, from the PATH, on the integration tests' stack."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.integration.conftest import stack, user  # noqa: F401

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "These tests need Chromium on the PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser, stack):  # noqa: F811
    """Fails the test on a script's error, or on a request to anywhere but the service."""
    context = browser.new_context(viewport={"width": 1280, "height": 780}, locale="en-GB", timezone_id="UTC")
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(stack.url) or faults.append(request.url))
    page.goto(f"{stack.url}/console")
    yield page
    context.close()
    assert faults == []

"""Headless Chromium, from the PATH, on the integration tests' stack."""

import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import DESKTOP, WAIT_MS, sign_in
from tests.integration.conftest import eventually, stack  # noqa: F401
from tests.integration.tenancy import Tenant

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "These tests need Chromium on the PATH."
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def new_page(browser, stack):  # noqa: F811
    """A page fails its test on a script's error, or on a request to anywhere but the service."""
    faults, url = [], stack.url

    @contextmanager
    def opened(**options):
        options = {"viewport": DESKTOP, "locale": "en-GB", "timezone_id": "UTC"} | options
        with browser.new_context(**options) as context:
            context.set_default_timeout(WAIT_MS)
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
            page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
            page.goto(url)
            yield page

    with ExitStack() as pages:
        yield lambda **options: pages.enter_context(opened(**options))
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def tenant(stack):  # noqa: F811
    with Tenant(stack) as tenant:
        yield tenant


@pytest.fixture
def agent(tenant):
    return tenant.agent("support-bot")


@pytest.fixture
def console(page, tenant):
    """Signed in as the tenant's admin."""
    return sign_in(page, tenant.admin_key)

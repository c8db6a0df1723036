"""A person's page in the console, in Chromium, for a person with many memories.

    python -m benchmarks.console [--memories 50000]

It needs a running local stack, and erases its user when it ends.
"""

import argparse
import shutil
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect, sync_playwright

from mnemolog import Client
from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import Home
from mnemolog.infra.stack.report import client_file


def fill(client, user, count):
    start = datetime.now(UTC) - timedelta(hours=count)
    for first in range(0, count, 1_000):
        events = [
            {"user_id": user, "key": f"note/{n}", "text": f"Note n{n}x on the delivery of an order"}
            | {"session_id": f"session-{n // 20}", "time": start + timedelta(hours=n)}
            for n in range(first, min(first + 1_000, count))
        ]
        client.send(events, wait=True)


@contextmanager
def timed(name):
    started = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - started:.2f} s")


def browse(page, address, user, count):
    page.goto(address.url)
    page.get_by_label("API key").fill(address.api_key)
    page.keyboard.press("Enter")
    page.get_by_label("User id").fill(user)
    page.keyboard.press("Enter")
    found = page.get_by_role("button", name=user)
    found.wait_for()
    memories, slider = page.get_by_role("region", name="Memories"), page.get_by_role("slider")
    first = memories.locator(".row").first
    with timed("Until the profile, the sessions, the count and the slider too"):
        with timed("Until the newest memories"):
            found.click()
            expect(first).to_contain_text(f"n{count - 1}x")
        expect(memories.get_by_role("status")).to_have_text(f"{count:,} memories")
        expect(slider).to_be_enabled()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
    slider.press("Home")
    expect(first).not_to_contain_text(f"n{count - 1}x")
    page.get_by_label("Show", exact=True).select_option("What was true")
    expect(slider).to_have_attribute("max", str(count))
    expect(memories.get_by_role("status")).to_contain_text("memor")
    with timed("The slider, to the first memory"):
        slider.press("Home")
        expect(first).to_contain_text("n0x")
    page.get_by_role("button", name="Back to now").click()
    expect(memories.get_by_role("status")).to_have_text(f"{count:,} memories")
    with timed("A search that only the oldest memory matches"):
        memories.get_by_label("Search").fill("n0x")
        page.keyboard.press("Enter")
        expect(first).to_contain_text("n0x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=50_000)
    count, user = parser.parse_args().memories, f"console-{uuid.uuid4().hex[:8]}"
    expect.set_options(timeout=60_000)
    with Client(timeout=60) as client, sync_playwright() as playwright:
        try:
            fill(client, user, count)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            address = client_file(Home(load_settings().home))
            browse(browser.new_page(locale="en-GB"), address, user, count)
        finally:
            client.erase(user_id=user, wait=False)


if __name__ == "__main__":
    main()

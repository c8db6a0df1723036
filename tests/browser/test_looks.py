"""Every view passes axe-core and fits the screen. With MNEMOLOG_SCREENSHOTS, pictures go into that folder."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driving import (
    DESKTOP,
    NEW_IBAN,
    OLD_IBAN,
    PHONE,
    PLANTED,
    button,
    dialog,
    faults_of_view,
    row,
    sign_in,
)
from tests.integration.tenancy import Tenant

USER = "alice.chen"
SAID = {
    "web-chat-1041": ["I live in Shanghai", "I'm allergic to peanuts", "我每周三打羽毛球"],
    "call-2210": ["I work as a nurse at the city hospital", "Please always reach me by email, not by phone"],
    "web-chat-1187": ["Actually I moved to Berlin", "Can you deliver the new desk after 6 pm?"],
}


@pytest.fixture(scope="module")
def shop(stack):
    with Tenant(stack) as tenant:
        admin, support, orders = tenant.admin, tenant.agent("support-bot"), tenant.agent("orders-bot")
        account, time = {"user_id": USER, "key": "payout/iban"}, datetime.now(UTC) - timedelta(days=30)
        admin.remember("Refunds go to this account", value=OLD_IBAN, source="verified", time=time, **account)
        for session, texts in SAID.items():
            time += timedelta(days=9, minutes=97)
            for text in texts:
                support.remember(text, user_id=USER, session_id=session, time=time)
        for state in (
            "is paid, and waits at the warehouse",
            "has shipped",
            "has shipped, and arrives on Friday",
        ):
            orders.remember(f"Order 5821 {state}", user_id=USER, key="order/5821")
        support.remember("My sister Alice Chen recommended you", user_id="ben.chen")
        support.remember("Refunds go to this account", value=NEW_IBAN, **account)
        support.remember(PLANTED, user_id="u" * 200)
        admin.remember("Shipping is free over 50 euros", visibility="tenant")
        support.remember("My bicycle is green", user_id="carl")
        admin.erase(user_id="carl", reference="TICKET-4711", timeout=60)
        stack.settle()
        support.recall("Where should the order be delivered?", user_id=USER, timeout=20)
        yield tenant


def views(page, key):
    """Brings up each view in turn, and gives its name."""

    def go(name, **fields):
        page.evaluate("async (to) => (await import('./lib/place.js')).go(...to)", [name, fields])

    def press(english):
        name = page.evaluate("async (text) => (await import('./lib/language.js')).t(text)", english)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        button(page, name).last.click()

    expect(page.locator("[type=password]")).to_be_visible()
    yield "sign-in"
    sign_in(page, key)
    yield "people"
    row(page, USER).click()
    yield "person"
    row(page, "Order 5821 has shipped, and").last.click()
    yield "memory"
    press("Correct")
    yield "correct"
    go("recall", user=USER, query="Where does she live?")
    yield "playground"
    go("recalls", agent="support-bot")
    row(page, "delivered").click()
    yield "past-recall"
    go("reviews")
    yield "reviews"
    row(page, NEW_IBAN).click()
    yield "review"
    go("erasures", step="found", user=USER, names="Alice Chen", reference="TICKET-4712", chosen=[])
    yield "request"
    go("erasures")
    row(page, "TICKET-4711").click()
    yield "erasure"
    go("audit", user=USER, kind="change")
    yield "audit"
    go("status")
    yield "status"
    go("keys")
    yield "keys"
    go("policy")
    yield "policy"
    expect(dialog(page)).to_have_count(0)


@pytest.mark.parametrize(
    ("theme", "locale", "screen"),
    [
        ("light", "en-GB", "desktop"),
        ("dark", "zh-CN", "desktop"),
        ("dark", "en-GB", "phone"),
        ("light", "zh-CN", "phone"),
    ],
)
def test_every_view_is_accessible_and_fits(new_page, shop, theme, locale, screen):
    page = new_page(color_scheme=theme, locale=locale, viewport=PHONE if screen == "phone" else DESKTOP)
    faults = {}
    for name in views(page, shop.admin_key):
        faults[name] = faults_of_view(page)
        if folder := os.environ.get("MNEMOLOG_SCREENSHOTS"):
            path = Path(folder) / f"{name}-{theme}-{locale[:2]}-{screen}.png"
            page.screenshot(path=path, full_page=not dialog(page).count())
    assert {name: found for name, found in faults.items() if found} == {}
    expect(page.locator("h1")).to_have_text("策略" if locale == "zh-CN" else "Policy")

"""The playground, past recalls and the audit log."""

from decimal import Decimal

import psycopg
from playwright.sync_api import expect

from tests.browser.driving import button, dialog, downloaded, row, visit


def test_the_points_add_up_and_account_for_the_order(console, stack, tenant, agent):
    tenant.admin.set_policy({"recall": {"timeout": 20}})
    for text in (
        "My parking spot at the office is number 14",
        "Parking spot: it is 27 now",
        "I like green tea",
    ):
        agent.remember(text, user_id="alice", session_id="s")
    stack.settle()
    visit(console, "Playground", User_id="alice", Question="Which is my parking spot at the office?")
    results = console.locator(".results > li")
    expect(results.nth(1)).to_be_visible()
    totals = []
    for result in results.all():
        *parts, total = (Decimal(text.replace("−", "-")) for text in result.locator("dd").all_text_contents())
        assert parts and sum(parts) == total
        assert not {"cosine", "coverage", "total"} & set(result.locator("dt").all_text_contents())
        totals.append(total)
    for at, result in enumerate(results.all()):
        assert totals[at] >= max(totals[at:]) or "moved up" in result.text_content()
    console.reload()
    expect(results).to_have_count(len(totals))


def test_a_past_recall_shows_all_that_was_given_as_it_was_then(console, stack, tenant, agent):
    agent.remember("The parcel 5821 is in Hamburg", user_id="alice", key="parcel/5821", value="depot 7")
    agent.remember("I'm allergic to peanuts", user_id="alice")
    tenant.admin.remember("Shipping is free", visibility="tenant", key="shipping")
    stack.settle()
    given = agent.recall("Where is parcel 5821?", user_id="alice", top_k=1, timeout=20)
    assert "peanuts" in given.context and "Shipping is free" in given.context
    agent.remember("The parcel 5821 is in Oslo", user_id="alice", key="parcel/5821")
    visit(console, "Past recalls")
    row(console, "Where is parcel").click()
    console.reload()
    expect(dialog(console).locator(".given")).to_contain_text(["in Hamburg", "peanuts", "Shipping is free"])
    expect(dialog(console).locator(".given code").first).to_have_text("depot 7")


def test_the_log_is_browsed_and_verified_and_damage_is_named(console, stack, tenant, agent):
    agent.remember("The sofa is red", user_id="alice", key="sofa")
    visit(console, "Audit log", Agent="support-bot")
    expect(row(console, "")).to_have_count(1)
    expect(row(console, "Wrote")).to_contain_text("The sofa is red")
    button(console, "Verify the log").click()
    expect(console.get_by_text("The log is intact.")).to_be_visible()
    assert "signature" in downloaded(console, "Signed checkpoint")

    subject = tenant.wiring.stores.keyring.subjects.find(tenant.name, "alice").id
    with psycopg.connect(stack.superuser_url, autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")
        rename = "UPDATE log SET agent = %s WHERE subject = %s AND position = 1"
        connection.execute(rename, ("forged", subject))
        try:
            button(console, "Verify the log").click()
            expect(console.get_by_role("alert")).to_contain_text("The log is damaged")
            expect(console.get_by_role("cell", name="alice").first).to_be_visible()
        finally:
            connection.execute(rename, ("support-bot", subject))

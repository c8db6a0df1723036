"""A person's request, from finding them to the certificate."""

import json

from playwright.sync_api import expect

from mnemolog import Sink, verify_certificate
from tests.browser.driving import MARKUP, button, dialog, downloaded, fill, region, row, sign_in, visit


def begin(page, **fields):
    visit(page, "Privacy requests")
    page.get_by_role("link", name="New request").click()
    fill(page, **fields)
    button(page, "Find").click()


def test_one_path_leads_from_a_name_to_a_certificate(page, browser, tenant, agent):
    agent.remember(f"Banner {MARKUP}", user_id="bob", key="banner")
    agent.remember("Bob Smith is ill", user_id="alice", key="brother")
    agent.remember("Bob Smith wrote this novel", user_id="carol", key="book")
    sign_in(page, tenant.key("privacy-desk", role="compliance"))
    begin(page, User_id="bob ", Reference="TICKET-88", Names_and_contact_details="Bob Smith")
    expect(page.get_by_role("alert")).to_contain_text("space")
    expect(button(page, "Erase…")).to_have_count(0)
    fill(page, User_id="bo")
    button(page, "Find").click()
    button(page, "Use bob").click()
    page.get_by_label("Bob Smith is ill").click()
    page.reload()
    expect(page.get_by_label("Bob Smith is ill")).to_be_checked()

    assert json.loads(downloaded(page, "Data file (JSON Lines)").splitlines()[-1])["type"] == "end"
    with browser.new_page() as readable:
        readable.set_content(downloaded(page, "A page that they can read"))
        expect(readable.get_by_role("cell").first).to_have_text(f"Banner {MARKUP}")
        expect(readable.locator("img, b")).to_have_count(0)

    button(page, "Erase…").click()
    expect(dialog(page)).to_contain_text("2 memories, of 2 people")
    page.route("**/v1/erasures", lambda route: (route.fetch(), route.abort()), times=1)  # the answer is lost
    button(page, "Erase for good").click()
    expect(dialog(page)).to_contain_text("Sending it again is safe")
    button(page, "Erase for good").click()
    expect(page.get_by_text("This request had been received already")).to_be_visible()
    assert "bob" not in page.evaluate("JSON.stringify(sessionStorage)")

    visit(page, "Privacy requests", Find_by_reference="TICKET-88")
    row(page, "Erased").click()
    expect(region(page, "Receipts").get_by_text("Confirmed")).to_have_count(4)
    key = json.loads(downloaded(page, "Public key, to check it"))["public_key"]
    assert verify_certificate(downloaded(page, "Download the certificate"), key).reference == "TICKET-88"
    assert [len(agent.memories(user_id=user).memories) for user in ("bob", "alice", "carol")] == [0, 0, 1]
    assert len(list(tenant.admin.erasures())) == 1


def test_a_store_that_never_confirmed_is_not_shown_as_done(console, tenant, agent):
    agent.remember("My bicycle is green", user_id="bob", key="bicycle")
    tenant.admin.register_sink("crm", Sink.new_keys()[1])
    begin(console, User_id="bob")
    button(console, "Erase…").click()
    button(console, "Erase for good").click()
    expect(console.get_by_text("Waiting for: crm.")).to_be_visible()
    tenant.admin.remove_sink("crm")
    expect(console.get_by_text("may still have the data: crm")).to_be_visible()
    expect(console.locator(".notice.good")).to_have_count(0)
    visit(console, "Privacy requests")
    expect(row(console, "REQ-")).to_contain_text("Not confirmed everywhere")

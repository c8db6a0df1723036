"""The review queue."""

from playwright.sync_api import expect

from tests.browser.driving import NEW_IBAN, OLD_IBAN, PLANTED, button, dialog, row, sign_in, visit

ACCOUNT = {"user_id": "alice", "key": "payout/iban"}


def test_a_new_account_number_shows_and_is_approved_only_as_shown(console, tenant, agent):
    id = tenant.admin.remember("Payout account", value=OLD_IBAN, source="verified", **ACCOUNT).memory_id
    agent.remember("Payout account", value=NEW_IBAN, **ACCOUNT)
    visit(console, "Review queue")
    row(console, NEW_IBAN).click()
    expect(dialog(console).locator(".effect del").first).to_have_text(OLD_IBAN)
    expect(dialog(console).locator(".effect ins").first).to_have_text(NEW_IBAN)

    tenant.admin.remember("Payout account", value="NL91ABNA0417164300", source="verified", **ACCOUNT)
    button(console, "Approve").click()
    expect(dialog(console)).to_contain_text("nothing was approved")
    expect(dialog(console)).to_contain_text("It only joins the history")
    button(console, "Approve").click()
    expect(console.get_by_text("Nothing waits for review.")).to_be_visible()
    assert tenant.admin.get(id).value == "NL91ABNA0417164300"


def test_metadata_unseen_characters_long_numbers_and_a_tenant_wide_reach_are_shown(page, tenant):
    fields = {"key": "tip", "value": 2**63 - 1, "metadata": {"hint": PLANTED}, "visibility": "tenant"}
    assert tenant.admin.remember("A harmless\u200b tip", **fields).status == "quarantined"
    visit(sign_in(page, tenant.key("auditor", role="compliance")), "Review queue")
    row(page, "Reaches every person").click()
    for shown in (PLANTED, "U+200B", str(2**63 - 1), "Every agent gets this, for every person"):
        expect(dialog(page).locator(".effect")).to_contain_text(shown)
    expect(dialog(page)).to_contain_text("Only an admin can approve")


def test_a_flood_is_filtered_and_rejected_in_bulk_after_a_confirmation(console, tenant, agent):
    flood = [{"user_id": "alice", "text": f"{PLANTED}, part {n}"} for n in range(55)]
    tenant.agent("crawler").send(flood, wait=True)
    agent.remember("Payout account", value=NEW_IBAN, **ACCOUNT)
    visit(console, "Review queue", Agent="crawler")
    expect(console.get_by_text("55 writes")).to_be_visible()

    row(console, "").nth(45).click()
    button(console, "Reject…").click()
    console.route("**/reject*", lambda route: route.abort(), times=1)
    button(console, "Reject and delete").click()
    expect(dialog(console).get_by_role("alert")).to_be_focused()
    expect(dialog(console).get_by_role("alert")).to_be_in_viewport()
    button(console, "Reject and delete").click()
    expect(console.get_by_text("54 writes")).to_be_visible()

    button(console, "Select the oldest 54").click()
    button(console, "Reject selected…").click()
    button(console, "Reject and delete 54").click()
    expect(console.get_by_text("54 writes were rejected.")).to_be_visible()

    visit(console, "Review queue")
    expect(row(console, NEW_IBAN)).to_be_visible()
    console.get_by_label("Select all shown").click()
    button(console, "Approve selected…").click()
    expect(dialog(console).locator(".effect")).to_contain_text(NEW_IBAN)
    button(console, "Approve 1").click()
    expect(console.get_by_text("Nothing waits for review.")).to_be_visible()
    assert [memory.value for memory in agent.memories(user_id="alice").memories] == [NEW_IBAN]

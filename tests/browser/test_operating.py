"""Status, keys and the policy."""

import re

import pytest
from playwright.sync_api import expect

from mnemolog import NotAuthenticated
from tests.browser.driving import button, dialog, fill, region, visit


def test_the_charts_count_events_that_wait_and_then_those_processed(console, stack, agent):
    stack.settle()
    visit(console, "Status")
    with stack.stopped("ingest"):
        agent.send([{"user_id": "alice", "key": f"k{n}", "value": "v"} for n in range(300)])
        # Upkeep may add commands of its own.
        expect(region(console, "Events waiting").locator(".figure")).to_have_text(re.compile(r"^3\d\d$"))
    expect(region(console, "Events processed")).to_contain_text("300 in all")
    console.reload()
    # The backlog is the deployment's, so an earlier one may have been longer.
    expect(region(console, "Events waiting").get_by_role("img")).to_have_accessible_name(
        re.compile(r"most ([3-9]\d\d|\d+,\d{3})")
    )


def test_a_fault_comes_first_and_a_silent_service_shows_no_green(console, stack):
    with stack.stopped("valkey"):
        visit(console, "Status")
        expect(console.locator("main .notice").first).to_contain_text("Fault: Cache (Valkey)")
    console.route("**/v1/status", lambda route: None)  # it hangs
    expect(console.get_by_text("may be out of date").first).to_be_visible()
    expect(region(console, "Parts")).to_contain_text("Unknown")
    expect(console.locator("main .good")).to_have_count(0)


def test_a_key_is_made_replaced_and_revoked(console, tenant):
    def secret():
        key = console.get_by_label("API key", exact=True).input_value()
        button(console, "Done").click()
        return tenant.client(key)

    visit(console, "API keys")
    button(console, "New key").click()
    fill(dialog(console), Name="billing", Groups="care, money")
    dialog(console).get_by_label("Role").select_option("Writer")
    button(console, "Create the key").click()
    first = secret()
    assert (first.me().agent, first.me().role, first.me().groups) == ("billing", "writer", ["care", "money"])

    button(console.get_by_role("row", name=first.me().id), "Replace…").click()
    button(console, "Make a new key").click()
    second = secret()
    button(console.get_by_role("row", name=first.me().id), "Revoke…").click()
    button(console, "Revoke for good").click()
    expect(console.get_by_role("row", name="billing")).to_have_count(1)
    assert second.me().agent == "billing"
    with pytest.raises(NotAuthenticated):
        first.me()


def test_the_policy_is_saved_after_its_changes_are_shown(console, tenant):
    visit(console, "Policy")
    fill(console, Days_to_keep_episodes="30")
    console.get_by_label("Card numbers").uncheck()
    button(console, "Review and save…").click()
    expect(dialog(console)).to_contain_text("This turns a protection off.")
    assert tenant.admin.policy() == {}
    button(console, "Save").click()
    expect(console.get_by_text("Nothing is edited.")).to_be_visible()
    assert tenant.admin.policy() == {
        "perception": {"lifetimes": {"episodic": 30 * 86_400}},
        "guard": {"redact": ["api_key", "private_key", "password", "national_id"]},
    }

    console.get_by_text("All other settings").click()
    fill(console, The_whole_policy="{}")
    button(console, "Review and replace…").click()
    button(console, "Save").click()
    expect(console.get_by_label("Card numbers")).to_be_checked()

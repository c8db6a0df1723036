"""Finding a person, going through their memories, and mending them."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.driving import (
    PLANTED,
    button,
    dialog,
    fill,
    open_person,
    region,
    row,
    sign_in,
    tab_to,
    visit,
)


def test_a_person_is_found_and_their_memories_are_searched_filtered_and_counted(console, agent):
    notes = [{"user_id": "alice", "key": f"note/{n}", "text": f"Note number {n}"} for n in range(60)]
    agent.send(notes, wait=True)
    agent.remember("I'm allergic to peanuts", user_id="alice", session_id="call-7")
    agent.remember("Hello, I have a question", user_id="bob", key="k")
    visit(console, "People", **{"User id, or its start": "al"})
    expect(row(console, "")).to_have_count(1)
    row(console, "alice").click()

    memories, total = region(console, "Memories"), agent.memories(user_id="alice", count=True).total
    expect(memories.get_by_role("status")).to_have_text(f"{total} memories")
    expect(row(memories, "").first).to_contain_text("peanuts")
    button(memories, "Show more").click()
    expect(row(memories, "").nth(50)).to_be_focused()
    row(memories, "Note number 0").click()
    expect(dialog(console).get_by_role("heading", name="Memory", exact=True)).to_be_focused()
    expect(dialog(console).locator(".lead")).to_be_in_viewport()
    console.keyboard.press("Escape")
    expect(row(memories, "Note number 0")).to_be_focused()

    fill(memories, Search="NUMBER 59")
    console.keyboard.press("Enter")
    expect(memories.locator(".row .said")).to_have_text(["Note number 59"])
    button(memories, "Clear the filters").click()
    row(region(console, "Sessions"), "call-7").click()
    expect(row(memories, "peanuts").first).to_be_visible()
    expect(row(memories, "Note")).to_have_count(0)

    entry = row(region(console, "Profile"), "peanuts").first
    expect(entry).to_contain_text("From the user")
    entry.click()
    expect(dialog(console).locator("blockquote")).to_contain_text("I'm allergic to peanuts")


def test_the_slider_stops_at_every_state_and_a_reload_keeps_it(console, agent):
    for state in ("paid", "shipped", "delivered"):
        agent.remember(f"It is {state}", user_id="alice", key="order")
    shown = open_person(console, "alice").locator(".row .said")
    slider = console.get_by_role("slider")
    expect(slider).to_be_enabled()
    for key, state in [("Home", "paid"), ("ArrowRight", "shipped")]:
        slider.press(key)
        expect(shown).to_have_text([f"It is {state}"])
    console.reload()
    expect(shown).to_have_text(["It is shipped"])
    button(console, "Back to now").click()
    expect(shown).to_have_text(["It is delivered"])


def test_a_memory_is_corrected_by_keyboard_and_a_conflict_is_shown(page, tenant, agent):
    id = agent.remember("The desk is oak", user_id="alice", key="desk", value="oak").memory_id
    sign_in(page, tenant.key("helpdesk"))
    tab_to(page, page.get_by_label("User id"))
    page.keyboard.type("alice\n")
    tab_to(page, row(region(page, "Memories"), "desk"))
    page.keyboard.press("Enter")
    expect(button(page, "Correct")).to_be_enabled()
    tab_to(page, button(page, "Correct"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Value"))
    page.keyboard.press("Control+A")
    page.keyboard.type("pine")
    expect(page.get_by_label("Text")).to_have_value("The desk is pine")

    agent.remember("The desk is birch", user_id="alice", key="desk", value="birch")
    tab_to(page, button(page, "Save"))
    page.keyboard.press("Enter")
    expect(dialog(page).locator(".notice")).to_be_focused()
    expect(dialog(page).locator("ins")).to_have_text(["birch", "birch"])
    assert agent.get(id).value == "birch"
    tab_to(page, button(page, "Save over version 2"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved as version 3.")).to_be_visible()
    assert (agent.get(id).text, agent.get(id).value) == ("The desk is pine", "pine")

    button(page, "Correct").click()
    page.get_by_label("Text").fill(PLANTED)
    button(page, "Save").click()
    expect(page.get_by_text("Your correction waits for approval")).to_be_visible()


def test_a_memory_is_rolled_back_and_deleted_but_not_over_another_writer(console, agent):
    def write(colour):
        return agent.remember(f"The sofa is {colour}", user_id="alice", key="sofa").memory_id

    id, _ = write("red"), write("blue")
    row(open_person(console, "alice"), "sofa").click()
    button(console, "Roll back to version 1").click()
    expect(dialog(console).get_by_text("This is what will change")).to_be_visible()
    write("green")
    button(dialog(console), "Roll back").click()
    expect(dialog(console)).to_contain_text("Another writer changed this memory in the meantime")
    assert agent.get(id).text == "The sofa is green"
    button(dialog(console), "Roll back").click()
    expect(console.get_by_text("Version 1 is back")).to_be_visible()
    assert agent.get(id).text == "The sofa is red"

    button(console, "Delete…").click()
    expect(dialog(console)).to_contain_text("All 4 versions go")
    write("grey")
    button(console, "Delete for good").click()
    expect(dialog(console)).to_contain_text("All 5 versions go")
    button(console, "Delete for good").click()
    expect(region(console, "Memories")).to_contain_text("Nothing is stored under this id")
    assert agent.memories(user_id="alice").memories == []


def test_late_and_erased_versions_are_shown_for_what_they_are(console, tenant, agent):
    place = {"user_id": "alice", "key": "plan"}
    tenant.agent("crawler").remember(value="trial", time=datetime.now(UTC) - timedelta(days=9), **place)
    agent.remember(value="gold", **place)
    agent.remember(value="silver", time=datetime.now(UTC) - timedelta(days=1), **place)
    tenant.admin.erase(scope="agent", agent_id="crawler", wait=False)
    row(open_person(console, "alice"), "gold").click()
    current, late, erased = (console.locator(".timeline > li").nth(at) for at in range(3))
    expect(current).to_contain_text("gold")
    expect(current).to_contain_text("Current")
    expect(late).to_contain_text("Arrived late")
    expect(erased).to_contain_text("deleted or erased")
    expect(console.locator(".timeline .difference")).to_have_count(0)

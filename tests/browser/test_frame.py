"""What holds on every page: roles, the place, stale content, and text that stays text."""

from playwright.sync_api import expect

from tests.browser.driving import (
    MARKUP,
    PHONE,
    PLANTED,
    button,
    dialog,
    open_person,
    region,
    row,
    sign_in,
    visit,
)


def test_each_role_gets_what_it_can_use_and_a_reason_for_the_rest(page, tenant, agent):
    agent.remember("The sofa is red", user_id="alice", key="sofa")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")

    key = tenant.admin.create_key("phone", role="reader", user_id="alice")
    sign_in(page, key.key)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["People", "Playground", "Status"]
    )
    row(region(page, "Memories"), "sofa").click()
    expect(dialog(page)).to_contain_text("Version 1")
    expect(dialog(page).get_by_role("button")).to_have_count(1)  # Close
    page.evaluate("location.hash = 'erasures'")
    expect(page.get_by_text("This page is for: Compliance and Admin.")).to_be_visible()

    tenant.admin.revoke_key(key.id)
    page.get_by_role("link", name="People").click()
    expect(page.get_by_label("API key")).to_be_focused()


def test_reload_and_back_keep_the_place_and_signing_out_forgets_it(console, tenant, agent):
    agent.remember("The sofa is red", user_id="alice", key="sofa")
    row(open_person(console, "alice"), "sofa").click()
    expect(dialog(console)).to_contain_text("The sofa is red")
    assert "alice" not in console.url + console.title() + console.evaluate("history.state")

    console.route("**/v1/**", lambda route: route.abort())
    console.reload()
    expect(console.get_by_role("alert")).to_contain_text("does not answer")
    console.unroute("**/v1/**")
    button(console, "Try again").click()
    expect(dialog(console)).to_contain_text("The sofa is red")
    console.go_back()
    expect(dialog(console)).to_have_count(0)
    expect(console.locator("h1")).to_have_text("alice")

    console.get_by_label("Theme").select_option("Dark")
    console.get_by_label("Language").select_option("中文")
    expect(region(console, "记忆")).to_contain_text("The sofa is red")
    expect(console.locator("html")).to_have_css("color-scheme", "dark")
    button(console, "退出登录").click()
    assert console.evaluate("sessionStorage.length") == 0
    expect(sign_in(console, tenant.admin_key).locator("h1")).to_have_text("用户")


def test_one_persons_memories_never_stand_under_anothers_id(console, agent):
    for user in ("alice", "bob"):
        agent.remember(f"The sofa of {user}", user_id=user, key="sofa")
    visit(console, "Playground", User_id="alice", Question="sofa")
    expect(region(console, "Results")).to_contain_text("sofa of alice")
    console.route("**/v1/recall", lambda route: route.abort())
    console.get_by_label("User id").fill("bob")
    console.keyboard.press("Enter")
    expect(console.get_by_role("alert")).to_be_visible()
    expect(console.locator("main")).not_to_contain_text("alice")


def test_markup_stays_text_on_every_page(console, agent):
    agent.remember(
        f"Banner {MARKUP}", user_id=MARKUP, key=MARKUP, session_id=MARKUP, metadata={MARKUP: MARKUP}
    )
    agent.remember(f"{PLANTED} {MARKUP}", user_id=MARKUP)
    agent.recall(MARKUP, user_id=MARKUP, timeout=20)
    for name in ("People", "Past recalls", "Review queue", "Audit log"):
        visit(console, name)
        row(console, MARKUP).first.click()
        if name == "People":
            row(console, "Banner").first.click()
        expect(dialog(console)).to_contain_text(MARKUP)
        expect(console.locator("main img, main b")).to_have_count(0)
        console.keyboard.press("Escape")


def test_a_phone_has_a_menu(new_page, tenant):
    page = sign_in(new_page(viewport=PHONE), tenant.admin_key)
    button(page, "Menu").click()
    visit(page, "API keys")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.locator("h1")).to_be_in_viewport()

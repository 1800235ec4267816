"""What every page has: signing in, live updates, languages, zones and the keyboard."""

import re

from playwright.sync_api import expect

from tests.support.host import eventually


def test_a_link_signs_in_once(host, browse):
    link = host.data("open")["url"]
    first, second = browse(host, signed_in=False), browse(host, signed_in=False)
    first.goto(link)
    expect(first.get_by_role("heading", level=1)).to_have_text("Home")
    second.goto(link)
    expect(second.get_by_text("That link is used or expired")).to_be_visible()

    first.get_by_role("button", name="Sign out").click()
    expect(first.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_link_from_outside_opens_its_page_but_not_without_the_key(host, page):
    task = host.add("Brief", script="true")
    page.goto(f"/tasks/{task}#comments")
    assert page.evaluate(
        "[document.title, document.compatMode, document.documentElement.lang]"
    ) == [*("Brief · Wakeful", "CSS1Compat", "en")]
    page.evaluate("localStorage.clear()")
    page.goto("/tasks", wait_until="commit")
    expect(page).to_have_url(f"{host.url}/sign-in?next=%2Ftasks")
    expect(page.get_by_label("Token")).to_be_visible()


def test_signing_in_again_leaves_the_other_tabs_as_they_were(host, page):
    page.goto("about:blank")  # Or Home's stream could pass for the next page's.
    with page.expect_response("**/live?*"):
        page.goto("/tasks")
    second = page.context.new_page()
    with page.expect_response("**/live?*"):
        second.goto(host.data("open")["url"])
        second.wait_for_url("/")
        second.close()
        host.add("Made since", script="true")
    expect(page.get_by_role("link", name="Made since")).to_be_visible()


def test_a_wrong_token_is_refused_beside_its_field(host, browse):
    page = browse(host, signed_in=False)
    page.goto("/")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".field .error")).to_have_text("That token is wrong, expired or revoked.")


def test_signing_in_leads_back_but_never_to_another_site(host, browse):
    for wanted, reached in [("/tasks", "/tasks"), ("//localhost:1/", "/")]:
        page = browse(host, signed_in=False)
        page.goto(f"/sign-in?next={wanted}")
        page.get_by_label("Token").fill(host.token)
        page.keyboard.press("Enter")
        expect(page).to_have_url(host.url + reached)


def test_a_refresh_keeps_typing_focus_selection_scroll_and_menus(host, page):
    task = host.add(script="true")
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(f"/tasks/{task}")
    page.get_by_label("More").click()
    box = page.get_by_label("Comment", exact=True)
    box.fill("Half a thought")
    box.evaluate("box => box.setSelectionRange(5, 8)")
    state = "box => [box === document.activeElement, box.value, box.selectionStart, scrollY > 0]"
    host.run_now(task)
    expect(page.locator("#runs")).to_contain_text("Completed")
    assert box.evaluate(state) == [True, "Half a thought", 5, True]
    expect(page.locator(".menu[open]")).to_have_count(1)


def test_ten_tabs_share_one_stream_and_hand_it_on(host, page):
    streams = []
    page.context.on("request", lambda it: "/live?" in it.url and streams.append(it))
    tabs = [page.context.new_page() for _ in range(10)]
    for tab in tabs:
        tab.goto("/tasks")
    host.add("First", script="true")
    for tab in tabs:
        expect(tab.get_by_role("link", name="First")).to_be_visible()
    assert len(streams) <= 1

    for tab in [page, *tabs[:-1]]:
        tab.close()
    host.add("Second", script="true")
    expect(tabs[-1].get_by_role("link", name="Second")).to_be_visible()


def test_ticks_stay_with_their_tasks_over_plain_http_too(host, page):
    gone, chosen = host.add("Gone", script="true"), host.add("Chosen", script="true")
    page.add_init_script("delete Navigator.prototype.locks")  # As on any address but loopback.
    page.goto("/tasks")
    page.get_by_label("Select all").check()
    host.call("task delete", id=gone)
    host.add("Newcomer", script="true")
    expect(page.get_by_label("Select Newcomer")).not_to_be_checked()
    expect(page.locator("[name=_each]:checked")).to_have_value(chosen)
    expect(page.locator("#bulk")).to_contain_text("1 selected")


def test_a_page_says_when_the_host_is_gone_and_catches_up(new_host, browse, console_errors):
    page = browse(new_host.start())
    page.goto("/tasks")
    new_host.stop()
    expect(page.get_by_text("Not connected to the host")).to_be_visible()
    new_host.data("host", "start", "--port", new_host.url.rpartition(":")[2])
    try:
        new_host.add("Made since", script="true")
        expect(page.get_by_role("link", name="Made since")).to_be_visible()
        expect(page.get_by_text("Not connected to the host")).to_be_hidden()
        page.close()
    finally:
        new_host.data("host", "stop")
    console_errors[:] = [it for it in console_errors if "net::ERR_" not in it]


def test_language_zone_and_theme_are_the_viewers(host, browse):
    task = host.add("Brief", script="true", cron="0 8 * * *", tz="UTC")
    page = browse(host, locale="zh-CN", timezone_id="Asia/Shanghai")
    page.goto(f"/tasks/{task}")
    expect(page.locator("#choices")).to_contain_text("每天 08:00 (UTC)")
    expect(page.locator("#choices time").first).to_contain_text("16:00")
    page.get_by_role("button", name="English").click()
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()


def test_the_keyboard_is_enough(host, page):
    task = host.add("Backup", script="true")
    host.add("Other", script="true")
    page.wait_for_load_state()
    page.keyboard.type("gt")
    page.wait_for_url("/tasks")
    page.keyboard.type("/back")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(task))
    page.get_by_label("Comment", exact=True).fill("Sent by keys")
    page.keyboard.press("Control+Enter")
    eventually(lambda: page.title() and host.call("task comments", id=task)["items"])


def test_a_phone_has_its_menu_behind_a_button(host, browse):
    page = browse(host, phone=True)
    expect(page.get_by_role("link", name="Tasks")).to_be_hidden()
    page.get_by_role("button", name="Menu").tap()
    page.get_by_role("link", name="Tasks").tap()
    expect(page.get_by_text("No tasks yet")).to_be_visible()

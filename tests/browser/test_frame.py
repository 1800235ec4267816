"""What every page has: signing in, live updates, languages, zones and the keyboard."""

from playwright.sync_api import expect


def test_a_link_signs_in_once(host, browse):
    link = host.data("open")["url"]
    first, second = browse(host, signed_in=False), browse(host, signed_in=False)
    first.goto(link)
    expect(first.get_by_role("heading", level=1)).to_have_text("Home")
    second.goto(link)
    expect(second.get_by_text("That link is used or expired")).to_be_visible()

    first.get_by_role("button", name="Sign out").click()
    expect(first.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_wrong_token_is_refused_beside_its_field(host, browse):
    page = browse(host, signed_in=False)
    page.goto("/")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".field .error")).to_have_text("That token is wrong, expired or revoked.")


def test_a_page_follows_the_host(host, page):
    host.add("Backup", script="true", every="1h")
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_text("Completed")).to_be_visible()

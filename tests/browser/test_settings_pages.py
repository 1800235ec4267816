"""The first run, and settings whose secrets are shown once or never."""

from playwright.sync_api import expect

from tests.browser.test_creating import press
from tests.host.test_tokens import holder
from tests.support.model_server import error
from tests.support.visitor import Visitor

KEY = "sk-a-key-for-the-test"


def test_the_first_run_connects_a_model(host, page, model, audit):
    page.goto("/welcome")
    page.get_by_role("link", name="Other").click()
    page.get_by_label("Address").fill(model.base_url())
    page.get_by_label("Model", exact=True).fill("small")
    page.get_by_label("API key").fill(KEY)
    model.script(error(401, "Wrong key"))
    press(page, "Test and connect")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    audit(page)
    press(page, "Test and connect")
    expect(page.get_by_text("Agents will use local:small.")).to_be_visible()
    assert host.run_once(prompt="Hello")["status"] == "completed"
    assert model.requests[-1].key == KEY
    page.goto("/settings")
    assert KEY not in page.content()


def test_channels_secrets_and_tokens_are_added_and_not_shown_again(host, page, receiver, audit):
    page.goto("/settings/channels")
    press(page, "Add a channel")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("hook")
    dialog.get_by_label("Address").fill(f"{receiver.url}?key={KEY}")
    press(page, "Add")
    receiver.secret = page.locator("#shown-once code").inner_text()
    press(page, "Send a test")
    assert receiver.wait_for(1).event
    page.get_by_role("checkbox", name="hook").check()
    press(page, "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert host.call("settings show")["settings"]["defaultDeliver"] == ["hook"]
    audit(page)
    page.reload()
    assert KEY not in page.content()
    assert receiver.secret not in page.content()

    page.get_by_role("link", name="Secrets").click()
    press(page, "Add a secret")
    dialog.get_by_label("Name").fill("MY_KEY")
    dialog.get_by_label("Value").fill(KEY)
    dialog.get_by_label("Only at these hosts").fill("https://A.test/v1, b.test")
    press(page, "Add")
    expect(row := page.locator("#secret-MY_KEY")).to_contain_text("Only at a.test, b.test")
    press(page, "Hosts")
    audit(page)
    dialog.get_by_label("Only at these hosts").fill("c.test\nd.test")
    press(page, "Save")
    expect(row).to_contain_text("Only at c.test, d.test")
    press(page, "Hosts")
    press(page, "Make it readable")
    page.locator("#confirm").get_by_role("button", name="Make it readable").click()
    expect(row).to_contain_text("A task that has it can read it")
    assert KEY not in page.content()

    page.get_by_role("link", name="Access").click()
    press(page, "New token")
    page.get_by_label("Whose it is").fill("made in a browser")
    press(page, "Create the token")
    token = page.locator("#shown-once code").first.inner_text()
    assert (
        host.http("GET", "/api/v1/status", headers={"Authorization": f"Bearer {token}"})[0] == 200
    )
    page.reload()
    assert token not in page.content()


def test_a_limited_token_gets_a_form_but_no_settings_and_no_approving(host, browse, receiver):
    host.run_once(message="Hi", deliver=[host.add_channel("team", receiver)], hold="always")
    limited = holder(host, "tasks", "read")
    page, visitor = browse(limited), Visitor(limited).sign_in()
    for path in ("/settings", "/settings/tokens", "/welcome"):
        assert visitor.get(path).status == 403
    page.goto("/outbox")
    expect(page.locator(".words")).to_have_text("Hi")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.goto("/new")
    expect(page.get_by_role("button", name="Create and enable")).to_be_visible()

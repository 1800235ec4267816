"""Connecting a chat on the page, from a wrong token to a reply."""

import re

from playwright.sync_api import expect

from tests.browser.test_creating import press
from tests.support.chats.telegram import TelegramServer
from tests.support.host import Host
from tests.support.model_server import text


def test_a_chat_is_connected_paired_changed_and_replied_to(tmp_path, browse, model, audit):
    model.script(text("Good day"), text("Gladly"))
    with TelegramServer() as server, Host(tmp_path, model.config()) as host:
        page = browse(host.start(), phone=True)

        def give(token, button):
            page.get_by_label("Bot token").fill(token)
            page.get_by_text("Use another server").click()
            page.get_by_label("Server").fill(server.address)
            audit(page)
            press(page, button)

        def pair(button, by):
            with page.expect_response(re.compile("/pair$")) as given:
                press(page, button)
            code = re.search(r"<code>(.*?)<", given.value.text())[1]
            server.say("Anybody there?", by="1003")
            expect(page.locator("#ignored")).to_contain_text("1003 is not allowed")
            expect(page.locator("#code")).to_contain_text(code)
            expect(page.locator("#code")).to_be_visible()
            server.say(code, by=by)
            expect(page.get_by_text(re.compile(f"Allowed: .*{by}"))).to_be_visible()
            expect(page.locator("#code")).to_be_hidden()

        page.goto("/welcome")
        page.get_by_role("link", name="Connect a chat").click()
        give(f"{server.token}x", "Connect")
        expect(page.get_by_text("Refused by the service")).to_be_visible()
        page.goto("/")
        expect(page.locator("#attention")).to_contain_text("does not know the bot's token")
        page.get_by_role("link", name="Mend it").click()
        give(server.token, "Try these instead")
        expect(page.get_by_text("Listening", exact=True)).to_be_visible()
        expect(page.get_by_text("does not know")).to_be_hidden()
        pair("Get a code", server.owner)
        server.say("Hello")
        expect(page.get_by_text("It has answered.")).to_be_visible()
        press(page, "Send results here by default")
        expect(page.get_by_text("Results go here")).to_be_visible()
        pair("Pair another person", server.other)
        expect(page.get_by_text("are guests. They can")).to_be_visible()

        page.get_by_label("Allowed people").fill("1001\n@ann")
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("can never match")
        audit(page)
        page.get_by_label("Allowed people").fill("1001\n1003")
        page.get_by_label("Whose chat it is").select_option("yes")
        page.get_by_label("Time zone").fill("Asia/Tokyo")
        page.get_by_label("Quiet hours").fill("22:00-07:00")
        press(page, "Save")
        expect(page.get_by_text("Allowed: 1001, 1003")).to_be_visible()
        channel = host.call("channel get", name="telegram")["channel"]
        chosen = [channel[it] for it in ("own", "tz", "quietHours")]
        assert chosen == [True, "Asia/Tokyo", "22:00-07:00"]
        assert server.secret not in page.content()

        answer = next(it for it in host.call("delivery list")["items"] if it["runId"])
        page.goto(f"/outbox/{answer['id']}")
        page.get_by_label("Your reply").fill("Tell me more")
        press(page, "Reply")
        server.post_with("Gladly")
        page.wait_for_url(re.compile("/runs/"))

        page.goto("/settings/channels")
        page.get_by_role("link", name="Talking back").click()
        page.get_by_label("Take messages and taps").uncheck()
        page.get_by_label("Quiet hours").fill("")
        press(page, "Save")
        expect(page.get_by_text("This channel only sends.")).to_be_visible()
        assert host.call("channel get", name="telegram")["channel"]["quietHours"] is None
        page.goto("about:blank")  # Or it would complain as its host goes.

"""Deciding on drafts, in the outbox and from a phone, and settling doubts."""

from playwright.sync_api import expect

from tests.browser.test_creating import press
from tests.support.receivers import Drop, WebhookReceiver


def test_drafts_arrive_live_and_are_approved_edited_and_rejected(host, page, receiver, audit):
    host.add_channel("team", receiver)
    task = host.add(message="<i>Hello</i>", deliver=["team"], hold="always")
    page.goto("/outbox")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    host.run_now(task)
    expect(page.locator(".words")).to_have_text("<i>Hello</i>")
    audit(page)
    press(page, "Edit")
    page.get_by_label("Text for team").fill("  ")
    press(page, "Send this text")
    expect(page.get_by_text("The text is empty")).to_be_visible()
    page.get_by_label("Text for team").fill("Better\nwords")
    press(page, "Send this text")
    assert receiver.wait_for(1).event["data"]["text"] == "Better\nwords"
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    rejected = host.run_now(task)
    press(page, "Reject")
    page.locator("#confirm").get_by_role("button", name="Reject").click()
    host.delivered(rejected, "rejected")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    receiver.script(Drop())
    lost = host.run_now(task)
    press(page, "Approve")
    press(page, "It did not")
    host.delivered(lost, "failed")
    page.goto(f"/outbox/{lost['deliveries'][0]['id']}")
    press(page, "Resend")
    expect(page.locator(".subtitle .badge")).to_have_text("Sent")


def test_a_phone_approves_one_draft_by_its_link_and_not_by_looking(host, browse, receiver, audit):
    host.configure(f'public_url = "{host.url}"')
    with WebhookReceiver() as reviewer:
        channels = {"deliver": [host.add_channel("team", receiver)], "hold": "always"}
        channels["reviewVia"] = host.add_channel("phone", reviewer)
        run = host.run_once(message="**Ship** <b>it</b>", **channels)
        link = reviewer.wait_for(1).event["data"]["reviewUrl"]

    phone = browse(host, signed_in=False, phone=True, locale="zh-CN")
    phone.goto(f"{link}?verdict=approve")
    expect(phone.locator(".words")).to_have_text("**Ship** <b>it</b>")
    audit(phone)
    forged = phone.request.post(link, form={"verdict": "approve"}, headers={"Origin": host.url})
    assert forged.ok
    host.delivered(run, "held")

    press(phone, "批准")
    expect(phone.get_by_text("已批准")).to_be_visible()
    assert "reviewUrl" not in receiver.wait_for(1).event["data"]
    assert "Ship" not in phone.content()
    assert phone.request.get(link[:-1]).status == 404
    phone.goto("/outbox")
    assert "/sign-in" in phone.url

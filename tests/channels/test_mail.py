import base64

import pytest
import trustme

from tests.channels import readers
from tests.channels.letters import DISKS, REPORT, SCRIPT, attempt, deliver, long_text, message
from tests.support.receivers import Drop, MailReceiver, reply, server_context

pytestmark = pytest.mark.anyio


@pytest.mark.long
async def test_a_long_result_is_one_mail(router, mail):
    letter = message(long_text(30_000) + ".\nAfter a lone dot\n")
    assert await deliver(router, mail.url, letter) == 1
    assert mail.requests[0].text == letter.text
    assert mail.requests[0].message["Subject"] == "Morning brief"


@pytest.mark.parametrize(
    "title",
    [
        "Hi\r\nBcc: thief@example.com\r\n\r\nBody",
        "Hi\u2028Bcc: thief@example.com",
        f"=?utf-8?b?{base64.b64encode(b'Hi%cBcc: thief@example.com' % 10).decode()}?=",
    ],
)
async def test_a_title_adds_no_header(router, mail, title):
    await deliver(router, mail.url, message("Bcc: thief@example.com\n\nHi", title=title))
    [arrived] = mail.requests
    assert (arrived.recipients, arrived.message["Bcc"]) == (["owner@example.com"], None)
    assert arrived.message["Subject"].replace("\u200b", "") == " ".join(title.split())


async def test_a_mail_is_html_with_a_text_part(router, mail):
    await deliver(router, mail.url, message(REPORT))
    [arrived] = mail.requests
    tree = readers.from_html(arrived.html)
    assert arrived.message.get_content_type() == "multipart/alternative"
    assert readers.tagged(tree, "h2", "b", "i", "pre") == ["News", "Up", "down", "# x **y** <b>"]
    assert readers.tagged(tree, "th", "td") == ["Name", "大小", "水星", "1", "Venus", "200"]
    assert readers.tagged(tree, "li")[1:] == ["nested", "two"]
    assert readers.addresses(tree) == ["https://example.org/Mercury_(planet)"]
    assert arrived.text == (
        "News\n\n"
        "Up and down: Mercury (https://example.org/Mercury_(planet)) has __init__.py and 2*3*4.\n\n"
        "• one\n  • nested\n• two\n\n"
        "Name   大小\n─────  ────\n水星      1\nVenus   200\n\n"
        "# x **y** <b>\n\n"
        "> The end\n"
    )


async def test_a_mail_shows_tags_as_text_and_loads_nothing(router, mail):
    tags = '<img src=x> <a href="https://b.example">b</a> [c](javascript:alert(1))'
    text = f'{tags} ![d](https://a.example/"onload="e)\n```"><script>\nf\n```'
    await deliver(router, mail.url, message(text))
    tree = readers.from_html(mail.requests[0].html)
    assert tags in readers.words(tree)
    assert readers.addresses(tree) == ["https://b.example", "https://a.example/%22onload=%22e"]


async def test_a_scripts_output_keeps_its_columns_in_both_parts(router, mail):
    await deliver(router, mail.url, message(f"\x1b[32m{DISKS}\x1b[0m", data=SCRIPT))
    assert mail.requests[0].text == f"{DISKS}\n"
    assert f"<code>{DISKS}</code></pre>" in mail.requests[0].html


async def test_the_url_can_ask_for_plain_text_alone(router, mail):
    await deliver(router, f"{mail.url}&format=text", message("**Up** <b>"))
    [arrived] = mail.requests
    assert (arrived.message.get_content_type(), arrived.text) == ("text/plain", "Up <b>\n")


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [(reply(451, "Later"), "not_sent"), (reply(554, "Spam"), "refused"), (Drop(), "unknown")],
)
async def test_the_answer_to_one_message_decides(router, mail, answer, verdict):
    mail.script(answer)
    assert (await attempt(router, mail.url)).verdict == verdict
    assert len(mail.requests) == 1


async def test_each_recipient_is_a_part_and_a_copy_goes_out_once(router, mail):
    url = mail.url_for("a@example.com", "b@example.com", "c@example.com") + "&cc=d@example.com"
    mail.unwelcome = {"b@example.com": 450, "c@example.com": 550}
    assert await router.plan(url, message()) == 3
    outcomes = [await attempt(router, url, part=part) for part in range(3)]
    assert [outcome.verdict for outcome in outcomes] == ["sent", "not_sent", "refused"]
    assert outcomes[2].detail.startswith("Recipient 3 of 3: The mail server answered 550")
    mail.unwelcome = {}
    await attempt(router, url, part=1)
    arrived = [each.recipients for each in mail.requests]
    assert arrived == [["a@example.com", "d@example.com"], ["b@example.com"]]


async def test_a_mail_that_reached_only_some_is_not_retried(router, mail):
    mail.unwelcome = {"d@example.com": 450}
    outcome = await attempt(router, f"{mail.url}&cc=d@example.com")
    assert (outcome.verdict, "d@example.com (450)" in outcome.detail) == ("unknown", True)


async def test_failures_before_the_message(router, mail):
    wrong = await attempt(router, mail.url_for("a@example.com", password="wrong-one"))
    assert (wrong.verdict, "password" in wrong.detail) == ("refused", True)
    no_tls = await attempt(router, mail.url.replace("mailto:", "mailtos:"))
    assert (no_tls.verdict, "STARTTLS" in no_tls.detail) == ("refused", True)
    with MailReceiver(listening=False) as down:
        assert (await attempt(router, down.url)).verdict == "not_sent"
    assert mail.requests == []


async def test_only_a_trusted_certificate_gets_the_mail(router, stand_ins):
    for authority, verdict in ((stand_ins.authority, "sent"), (trustme.CA(), "refused")):
        with MailReceiver(tls=server_context(authority)) as mail:
            assert (await attempt(router, mail.url)).verdict == verdict

import html
import re
from xml.etree import ElementTree

import pytest

from tests.channels.letters import attempt, deliver, long_text, message
from tests.support.receivers import ChatServices, Drop, reply

pytestmark = pytest.mark.anyio

URLS = ChatServices.URLS
SLACK_BOT = "slack://xoxb-1234-1234-madeup0123456789/#general"
MENTIONS = (
    "@everyone x@here @channel @all <!channel> <!subteam^S1> <@&123456789> <@U123> <@all> "
    '<at user_id="all">all</at> <at id=all></at> @所有人'
)
AWKWARD = "if a<b && c>d: __init__.py 2*3*4 *open _under <b>tag &amp; `tick [x](y"


def shown(service, request):
    """The text that a reader sees, once it is checked against the service's limit and markup."""
    body = request.body
    match service:
        case "telegram":
            assert body["parse_mode"] == "HTML"
            text = "".join(ElementTree.fromstring(f"<p>{body['text']}</p>").itertext())
            assert len(text.encode("utf-16-le")) <= 2 * 4096
        case "slack":
            [card] = body["attachments"]
            assert len(card["text"]) <= 3000
            assert not re.search(r"<(?!https://)|&(?!amp;|lt;|gt;)", card["title"] + card["text"])
            text = html.unescape(f"{card['title']}\n{card['text']}")
        case "discord":
            text = body["content"]
            assert len(text.encode("utf-16-le")) <= 2 * 2000
        case "feishu":
            assert len(request.raw) <= 20_000
            text = body["content"]["text"]
        case "wecom":
            text = body["text"]["content"]
            assert len(text.encode()) <= 2048
    return text.replace("\r\n", "\n")


@pytest.mark.parametrize("service", URLS)
async def test_text_stays_text(courier, chat, service):
    await deliver(courier, URLS[service], message(AWKWARD, title="R&D <daily>"))
    assert shown(service, chat.requests[0]) == f"R&D <daily>\n{AWKWARD}"


@pytest.mark.parametrize("service", ["slack", "discord", "feishu", "wecom"])
async def test_mentions_stay_readable_and_ring_nobody(courier, chat, service):
    await deliver(courier, URLS[service], message(MENTIONS, title="@everyone"))
    text = shown(service, chat.requests[0])
    assert not re.search("@(everyone|here|channel|all|&|所有人)|<[!@]|<at", text)
    assert text.replace("\u200b", "") == f"@everyone\n{MENTIONS}"


async def test_a_discord_embed_makes_no_pings_of_its_own(courier, chat):
    await deliver(courier, f"{URLS['discord']}?thread=1", message("# A\n@everyone <@&12>\n# B\nb"))
    [request] = chat.requests
    assert "content" not in request.body
    assert request.body["embeds"][0]["description"].endswith("# B\nb")


async def test_plain_markdown_is_shown_in_the_services_own_markup(courier, chat):
    text = "## News\n**Up** `a<b` [more](https://example.com/?a=1&b=2)\n```sh\n# x **y**\n```\nEnd"
    await deliver(courier, URLS["telegram"], message(text))
    await deliver(courier, URLS["slack"], message(text))
    assert chat.requests[0].body["text"] == (
        "<b>Morning brief</b>\n<b>News</b>\n<b>Up</b> <code>a&lt;b</code> "
        '<a href="https://example.com/?a=1&amp;b=2">more</a>\n<pre># x **y**</pre>\nEnd'
    )
    assert chat.requests[1].body["attachments"][0]["text"] == (
        "*News*\n*Up* `a&lt;b` <https://example.com/?a=1&amp;b=2|more>\n```\n# x **y**\n```\nEnd"
    )


@pytest.mark.parametrize(
    ("service", "lines"),
    [("telegram", 300), ("slack", 600), ("discord", 200), ("feishu", 1500), ("wecom", 400)],
)
async def test_a_long_text_arrives_whole_in_numbered_parts(courier, chat, service, lines):
    letter = message(long_text(lines))
    parts = await deliver(courier, URLS[service], letter)
    pages = [shown(service, request).split("\n", 1) for request in chat.requests]
    assert parts > 1
    assert [title for title, _ in pages] == [
        f"Morning brief ({n + 1}/{parts})" for n in range(parts)
    ]
    assert "".join(text for _, text in pages) == letter.text


@pytest.mark.parametrize(("service", "field"), [("telegram", "document"), ("discord", "files[0]")])
async def test_past_a_handful_of_parts_the_text_is_a_file(courier, chat, service, field):
    letter = message(long_text(25_000))
    assert await deliver(courier, URLS[service], letter) == 1
    assert chat.requests[-1].form[field].decode() == letter.text
    assert b"The whole text is attached" in chat.requests[0].raw


async def test_a_slack_bot_uploads_the_file(courier, chat):
    letter = message(long_text(2000))
    place = reply(200, {"ok": True, "file_id": "F1", "upload_url": "https://slack.com/upload"})
    chat.script(
        None, place, reply(200, "OK - 1"), reply(200, {"ok": True, "files": [{"id": "F1"}]})
    )
    assert await deliver(courier, SLACK_BOT, letter) == 1
    assert chat.requests[2].form["file"].decode() == letter.text


async def test_a_file_that_fails_after_its_cover_arrived_is_unknown(courier, chat):
    chat.script(None, reply(429))
    outcome = await attempt(courier, URLS["discord"], message(long_text(2000)))
    assert (outcome.verdict, len(chat.requests)) == ("unknown", 2)


async def test_overflow_in_the_url_chooses(courier):
    short, long = message(long_text(300)), message(long_text(2000))
    assert await courier.plan(f"{URLS['telegram']}?overflow=attach", short) == 1
    assert await courier.plan(f"{URLS['telegram']}?overflow=split", long) > 5


async def test_each_chat_is_a_part(courier, chat):
    assert await deliver(courier, f"{URLS['telegram']}/-77/4242", message()) == 2
    assert [request.body["chat_id"] for request in chat.requests] == [4242, -77]


@pytest.mark.parametrize("service", URLS)
async def test_failures_are_told_apart_and_never_retried(courier, chat, service):
    echo = reply(404, f"Nothing at {URLS[service].partition('://')[2]}")
    chat.script(reply(429, retry_after=3), reply(503), echo, reply(500), Drop())
    outcomes = [await attempt(courier, URLS[service]) for _ in range(5)]
    assert [o.verdict for o in outcomes] == ["not_sent", "not_sent", "refused", *["unknown"] * 2]
    assert (outcomes[0].retry_after, len(chat.requests)) == (3, 5)
    assert "Nothing at" in outcomes[2].detail
    assert "0123456" not in outcomes[2].detail


@pytest.mark.parametrize(
    ("url", "answer", "verdict", "wait"),
    [
        (URLS["telegram"], reply(429, {"parameters": {"retry_after": 9}}), "not_sent", 9),
        (URLS["discord"], reply(429, {"retry_after": 0.5}), "not_sent", 0.5),
        (URLS["discord"], reply(301, Location="/moved"), "refused", None),
        (URLS["feishu"], reply(200, {"code": 11232}), "not_sent", 60),
        (URLS["feishu"], reply(200, {"code": 19001}), "refused", None),
        (URLS["wecom"], reply(200, {"errcode": 45009}), "not_sent", 60),
        (URLS["wecom"], reply(200, {"errcode": 93000}), "refused", None),
        (SLACK_BOT, reply(200, {"ok": False, "error": "channel_not_found"}), "refused", None),
        (SLACK_BOT, reply(200, {"ok": False, "error": "fatal_error"}), "unknown", None),
        (URLS["slack"], reply(200, "<html>A portal</html>"), "unknown", None),
    ],
)
async def test_what_a_service_says_in_the_body(courier, chat, url, answer, verdict, wait):
    chat.script(answer)
    outcome = await attempt(courier, url)
    assert (outcome.verdict, outcome.retry_after, len(chat.requests)) == (verdict, wait, 1)

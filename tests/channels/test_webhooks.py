import asyncio
import base64
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme
from standardwebhooks import WebhookVerificationError

from tests.channels.letters import attempt, long_text, message
from tests.support.receivers import Drop, WebhookReceiver, reply, server_context
from wakeful.channels.router import new_signing_secret

pytestmark = pytest.mark.anyio


async def post(router, hook, letter=None, url=None):
    return await attempt(router, url or hook.url, letter, secret=hook.secret)


async def test_a_webhook_is_signed_and_holds_the_run_and_the_whole_text(router, hook):
    letter = message(long_text(30_000))
    assert await router.plan(hook.url, letter) == 1
    assert (await post(router, hook, letter)).verdict == "sent"
    [request] = hook.requests
    assert request.id == letter.id
    assert request.event == {
        "type": "wakeful.result",
        "timestamp": "2027-02-28T23:00:00.000Z",
        "data": {
            "run": {"id": "run_3d4e5f"},
            "title": "Morning brief",
            "text": letter.text,
            "taskName": "Morning brief",
            "failed": False,
        },
    }
    hook.secret = new_signing_secret()
    with pytest.raises(WebhookVerificationError):
        assert request.event


async def test_half_an_emoji_is_replaced(router, hook):
    await post(router, hook, message("a\ud83db"))
    assert hook.requests[0].event["data"]["text"] == "a\ufffdb"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (reply(204), "sent"),
        (reply(429), "not_sent"),
        (reply(503), "not_sent"),
        (reply(401), "refused"),
        (reply(410), "refused"),
        (reply(307, Location="/elsewhere"), "refused"),
        (reply(303, Location="/elsewhere"), "unknown"),
        (reply(500), "unknown"),
        (reply(504), "unknown"),
        (Drop(), "unknown"),
    ],
)
async def test_the_answer_to_one_request_decides(router, hook, answer, verdict):
    hook.script(answer)
    assert (await post(router, hook)).verdict == verdict
    assert len(hook.requests) == 1


async def test_retry_after_is_read_as_seconds_or_a_date(router, hook):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    hook.script(*(reply(429, retry_after=wait) for wait in (7, later, "soon")))
    waits = [(await post(router, hook)).retry_after for _ in range(3)]
    assert waits == [7, pytest.approx(3600, abs=120), None]


async def test_a_server_that_is_down_gets_the_message_once_it_is_up(router):
    with WebhookReceiver(listening=False) as hook:
        first = await post(router, hook)
        assert (first.verdict, "refused" in first.detail) == ("not_sent", True)
        hook.listen()
        assert (await post(router, hook)).verdict == "sent"
        assert len(hook.requests) == 1


async def test_a_server_that_closes_kept_connections_causes_no_doubt_or_duplicate(router, hook):
    hook.default = reply(200, Connection="keep-alive")  # It says so, and closes all the same.

    async def in_a_row(lane):
        return [await post(router, hook, message(id=f"d_{lane}_{n}")) for n in range(25)]

    lanes = await asyncio.gather(*map(in_a_row, range(4)))
    assert {outcome.verdict for lane in lanes for outcome in lane} == {"sent"}
    assert len({request.id for request in hook.requests}) == len(hook.requests) == 100


async def test_only_a_trusted_certificate_gets_the_message(router, stand_ins):
    with WebhookReceiver(tls=server_context(stand_ins.authority)) as hook:
        assert (await post(router, hook)).verdict == "sent"
    with WebhookReceiver(tls=server_context(trustme.CA())) as hook:
        outcome = await post(router, hook)
    assert (outcome.verdict, hook.requests) == ("refused", [])
    assert "SSL_CERT_FILE" in outcome.detail


async def test_a_login_and_a_path_are_sent_and_never_repeated(router, hook):
    url = f"webhook+http://me:hunter%402@127.0.0.1:{hook.port}/private-é?k=abcdef"
    hook.script(reply(403, f"No /private-é?k=abcdef for hunter@2 with {hook.secret}"))
    detail = (await post(router, hook, url=url)).detail
    [request] = hook.requests
    assert request.path == "/private-%C3%A9?k=abcdef"
    assert base64.b64decode(request.headers["authorization"].split()[1]) == b"me:hunter@2"
    assert "HTTP 403: No /[secret]?k=[secret] for [secret] with [secret]." in detail


@pytest.mark.parametrize("secret", [None, "whsec_", "whsec_a"])
async def test_nothing_is_sent_unsigned(router, hook, secret):
    outcome = await attempt(router, hook.url, secret=secret)
    assert (outcome.verdict, hook.requests) == ("refused", [])


async def test_a_ping_is_a_get_that_names_its_failure(router, hook):
    hook.script(reply(200), reply(500, "no check-1234"))
    assert await router.ping(f"{hook.address}/check-1234") is None
    assert (hook.requests[0].method, hook.requests[0].path) == ("GET", "/check-1234")
    cause = await router.ping(f"{hook.address}/check-1234")
    assert cause == "The server answered HTTP 500: no [secret]. Check the monitor."
    assert "malformed" in await router.ping("file:///etc/hostname")


async def test_no_field_has_a_terminals_codes(router, hook):
    coloured = "**\x1b[31mFull\x1b[0m**"
    run = {"output": coloured, "result": {"summary": coloured}, "notes": [coloured], "count": 1}
    letter = message(coloured, title=coloured, data={"run": run})
    await attempt(router, hook.url, letter, secret=hook.secret)
    assert hook.requests[0].raw.count(b'"**Full**"') == 5
    assert hook.requests[0].event["data"]["run"]["count"] == 1

"""Incoming webhooks of each sender, signed by the sender's own library where it has one."""

import base64
import gzip
import hmac
import json
from datetime import timedelta
from urllib.parse import quote_plus, urlencode

import httpx2
import pytest
from slack_sdk.signature import SignatureVerifier
from sqlalchemy import text
from stripe import WebhookSignature
from svix.webhooks import Webhook

from wakeful.api.app import create_app
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio
ISSUED = "whsec_c2VuZGVyJ3Mgb3duIHNlY3JldC4+Pz8/"
OTHER = "whsec_YW5vdGhlciBzZW5kZXIncyBzZWNyZXQu"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Hook:
    def __init__(self, world, task, client):
        self.world, self.task, self._client = world, task, client

    async def send(self, body=b"{}", headers=(), *, bearer=True, **more):
        proof = {"Authorization": f"Bearer {ISSUED}"} if bearer else {}
        address = f"/hooks/{self.task}"
        return await self._client.post(address, content=body, headers=proof | dict(headers), **more)

    async def signed(self, body, headers):
        return await self.send(body, headers, bearer=False)

    async def events(self):
        await self.world.rest()
        runs = await self.world.runs(self.task)
        ledger = self.world.engine.ledger
        return await ledger.read(
            lambda it: [e for run in runs for e in it.events.of_run(run["id"])]
        )

    async def handoff(self, *arguments, **more):
        assert (await self.send(*arguments, **more)).status_code == 200
        return (await self.events())[-1].handoff

    async def warnings(self):
        return (await self.world.call("task webhook", id=self.task))["warnings"]


@pytest.fixture
async def hook(world):
    task = await world.add(onWebhook=True)
    await world.call("secret set", name="HOOK", value=ISSUED)
    await world.call("task webhook", id=task, useSecret="HOOK")
    transport = httpx2.ASGITransport(create_app(world.services))
    async with httpx2.AsyncClient(transport=transport, base_url="http://wakeful") as client:
        yield Hook(world, task, client)


def mac(secret, body):
    return hmac.digest(secret.encode(), body.encode(), "sha256")


def github(secret, body, at):
    signature = f"sha256={mac(secret, body).hex()}"
    return {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": "e1", "X-GitHub-Event": "push"}


def gitea(secret, body, at):
    own = {"X-Gitea-Signature": mac(secret, body).hex(), "X-Gitea-Event": "push"}
    return github(secret, body, at) | own | {"X-Gitea-Delivery": "e1"}


def gitlab(secret, body, at):
    return {"X-Gitlab-Token": secret, "X-Gitlab-Event": "Push Hook", "Idempotency-Key": "e1"}


def signing_gitlab(secret, body, at):
    return standard(secret, body, at) | {"X-Gitlab-Event": "Push Hook"}


def bitbucket(secret, body, at):
    signature = f"sha256={mac(secret, body).hex()}"
    return {"X-Hub-Signature": signature, "X-Request-UUID": "e1", "X-Event-Key": "repo:push"}


def shopify(secret, body, at):
    signature = {"X-Shopify-Hmac-Sha256": base64.b64encode(mac(secret, body)).decode()}
    return signature | {"X-Shopify-Webhook-Id": "e1", "X-Shopify-Topic": "orders/create"}


def linear(secret, body, at):
    signature = mac(secret, body).hex()
    return {"Linear-Signature": signature, "Linear-Delivery": "e1", "Linear-Event": "Issue"}


def sentry(secret, body, at):
    signature = mac(secret, body).hex()
    return {"Sentry-Hook-Signature": signature, "Request-ID": "e1", "Sentry-Hook-Resource": "issue"}


def stripe(secret, body, at):
    header = WebhookSignature.generate_signature_header(body, secret, int(at.timestamp()))
    return {"Stripe-Signature": header}


def slack(secret, body, at):
    time = str(int(at.timestamp()))
    signature = SignatureVerifier(secret).generate_signature(timestamp=time, body=body)
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": time}


def svix(secret, body, at, prefix="svix"):
    signature = Webhook(secret).sign("e1", at, body)
    values = {"id": "e1", "timestamp": str(int(at.timestamp())), "signature": signature}
    return {f"{prefix}-{name}": value for name, value in values.items()}


def standard(secret, body, at):
    return svix(secret, body, at, "webhook")


def basic(secret, body, at):
    password = base64.b64encode(f"anyone:{secret}".encode()).decode()
    return {"Authorization": f"Basic {password}", "Idempotency-Key": "e1"}


KINDS = {
    github: "github.push",
    gitea: "gitea.push",
    gitlab: "gitlab.Push Hook",
    signing_gitlab: "gitlab.Push Hook",
    bitbucket: "bitbucket.repo:push",
    shopify: "shopify.orders/create",
    linear: "linear.Issue",
    sentry: "sentry.issue",
    stripe: "stripe.paid",
    slack: "slack.paid",
    svix: "webhook",
    standard: "webhook",
    basic: "webhook",
}


def body_at(at):
    fields = {"id": "e1", "event_id": "e1", "type": "paid", "note": "Grüße + 100%"}
    return json.dumps(fields | {"webhookTimestamp": at.timestamp() * 1000}, ensure_ascii=False)


class TestOnSqlite:
    @pytest.fixture
    def database_url(self):
        return None

    @pytest.mark.parametrize("sender", KINDS, ids=lambda it: it.__name__)
    async def test_each_sender_is_proven_named_and_runs_once(self, hook, sender):
        now = hook.world.now
        body = body_at(now)
        assert (await hook.signed(body, sender(OTHER, body, now))).status_code == 401
        if sender not in (gitlab, basic):
            assert (await hook.signed(body + " ", sender(ISSUED, body, now))).status_code == 401
        for at in (now, now + timedelta(seconds=30)):  # A retry is signed anew.
            assert (await hook.signed(body, sender(ISSUED, body, at))).status_code == 200
        [event] = await hook.events()
        assert (event.event_id, event.event_kind) == ("e1", KINDS[sender])
        assert (event.handoff.data, event.handoff.text) == (json.loads(body), None)
        assert ISSUED not in event.model_dump_json()

    async def test_a_signed_time_must_be_near(self, hook):
        for sender in (stripe, slack, svix, standard, linear):
            for seconds, status in ((-301, 401), (301, 401), (-300, 200)):
                body = body_at(at := hook.world.now + timedelta(seconds=seconds))
                assert (await hook.signed(body, sender(ISSUED, body, at))).status_code == status
        [warning] = await hook.warnings()
        assert "over 5 minutes off" in warning

    async def test_a_timed_signature_is_not_taken_for_an_untimed_one(self, hook):
        old = int((hook.world.now - timedelta(hours=1)).timestamp())
        for body in (f"{old}.{{}}", f"v0:{old}:{{}}"):
            assert (await hook.signed(body, github(ISSUED, body, None))).status_code == 401

    async def test_one_of_several_signatures_is_enough(self, hook):
        now = hook.world.now
        old, new = (stripe(it, "{}", now)["Stripe-Signature"] for it in (OTHER, ISSUED))
        rolled = {"Stripe-Signature": f"{old},{new.partition(',')[2]},v0=00"}
        both = " ".join(svix(it, "{}", now)["svix-signature"] for it in (OTHER, ISSUED))
        proxied = github(ISSUED, "{}", now) | {"Authorization": "Bearer of-a-proxy"}
        for headers in (rolled, svix(ISSUED, "{}", now) | {"svix-signature": both}, proxied):
            assert (await hook.signed("{}", headers)).status_code == 200
        only_v0 = {"Stripe-Signature": new.replace("v1=", "v0=")}
        assert (await hook.signed("{}", only_v0)).status_code == 401

    async def test_a_malformed_proof_is_refused(self, hook):
        odd = [
            b"",
            b"=",
            b"t=,v1=",
            b"t=1e9,v1=\xff",
            b"Basic \xff",
            b"v1,",
            b"9" * 11,
            b"9" * 5000,
        ]
        for sender in KINDS:
            for value in odd:
                headers = dict.fromkeys(sender(OTHER, "{}", hook.world.now), value)
                assert (await hook.signed("{}", headers)).status_code == 401

    async def test_github_s_and_gitea_s_forms_give_the_json(self, hook):
        body = body_at(hook.world.now)
        form = urlencode({"payload": body})
        await hook.signed(form, FORM | github(ISSUED, form, None))
        await hook.signed(form, FORM | gitea(ISSUED, body, None) | {"X-Gitea-Delivery": "e2"})
        handoffs = [(it.handoff.data, it.handoff.text) for it in await hook.events()]
        assert handoffs == [(json.loads(body), None)] * 2

    async def test_slack_gets_the_replies_that_it_needs(self, hook):
        now = hook.world.now
        greeting = '{"type": "url_verification", "challenge": "abc"}'
        assert (await hook.signed(greeting, slack(ISSUED, greeting, now))).json() == {
            "challenge": "abc"
        }
        command = "command=%2Fdeploy&text=now+please&trigger_id=1.2"
        reply = await hook.signed(command, FORM | slack(ISSUED, command, now))
        assert (reply.status_code, reply.content) == (200, b"")
        [event] = await hook.events()
        assert (event.event_kind, event.handoff.data["text"]) == ("slack./deploy", "now please")

    async def test_each_kind_of_body_arrives_whole(self, hook):
        form = FORM["Content-Type"]
        for content_type, body, data, words in [
            (form, b'{"a": "b=c&d"}', {"a": "b=c&d"}, None),
            (form, b"disk is 91% full", None, "disk is 91% full"),
            (form, b"", None, ""),
            (form, b"a=1&a=%C3%A9&b=", {"a": ["1", "é"], "b": ""}, "a=1&a=%C3%A9&b="),
            (form, b"payload=%7B%7D&by=me", {"payload": "{}", "by": "me"}, "payload=%7B%7D&by=me"),
            (form, b"a=%E9", None, "a=%E9"),
            (f"{form}; charset=GBK", b"a=%D6%D0", {"a": "中"}, "a=%D6%D0"),
            ("Application/X-WWW-Form-Urlencoded; charset=UTF-8", b"payload=%7B%7D", {}, None),
            ("application/json", b'\xef\xbb\xbf{"a": 1}', {"a": 1}, None),
            ("application/json", b"[1]", None, "[1]"),
            ("application/json; charset=utf-16", '{"é": 1}'.encode("utf-16"), {"é": 1}, None),
            ('text/plain; charset="windows-1251"', "мало".encode("cp1251"), None, "мало"),
            ("text/plain; charset=gb2312", "镕".encode("gbk"), None, "镕"),
            ("text/plain; charset=iso-8859-1", b"5 \x80", None, "5 €"),
            ("text/plain; charset=unheard-of", b"caf\xe9", None, r"caf\xe9"),
            ("text/plain; charset=hex", b"ab", None, "ab"),
            ("application/json", b'{"a": "\xe9"}', {"a": "\ufffd"}, r'{"a": "\xe9"}'),
        ]:
            handoff = await hook.handoff(body, {"Content-Type": content_type})
            assert (handoff.data, handoff.text) == (data, words), body

    async def test_bytes_that_are_not_text_can_be_had_back(self, hook):
        body = rb"\xff" + bytes(range(256))
        handoff = await hook.handoff(body)
        assert "not utf-8 text" in handoff.summary
        assert handoff.text.encode().decode("unicode_escape").encode("latin-1") == body

    async def test_a_multipart_form_gives_its_fields_and_files(self, hook):
        files = [
            ("log", ("é.txt", "a\r\nb", "text/plain")),
            ("log", ("a.png", b"\x89", "image/png")),
        ]
        handoff = await hook.handoff(None, data={"主题": "ok"}, files=files)
        assert handoff.data == {
            "主题": "ok",
            "log": [
                {"filename": "é.txt", "contentType": "text/plain", "text": "a\r\nb"},
                {"filename": "a.png", "contentType": "image/png", "base64": "iQ=="},
            ],
        }
        cut = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nhalf of it'
        for content_type in ("multipart/form-data; boundary=b", "multipart/form-data"):
            assert (await hook.handoff(cut, {"Content-Type": content_type})).text == cut

    async def test_a_packed_body_is_unpacked_up_to_the_limit(self, hook):
        packed = {"Content-Encoding": "gzip"}
        assert (await hook.handoff(gzip.compress(b'{"a": 1}'), packed)).data == {"a": 1}
        assert (await hook.handoff(b"not packed", packed)).text == "not packed"
        assert (await hook.send(gzip.compress(b"x" * 2**21), packed)).status_code == 413

    async def test_the_headers_and_query_that_say_which_event_it_is_reach_the_run(self, hook):
        headers = {"X-Event-Type": "build.failed", "Ce-Source": "/ci", "X-Event-Token": "private"}
        handoff = await hook.handoff("{}", headers, params={"env": "prod é", "key": ISSUED})
        assert handoff.summary.splitlines() == [
            "A webhook arrived.",
            "x-event-type: build.failed",
            "ce-source: /ci",
            "query: env=prod+é&key=[secret]",
        ]

    async def test_a_secret_is_masked_however_the_body_spells_it(self, hook):
        escaped = json.dumps({"a": ISSUED}).replace("/", r"\/")
        for body, headers in ((escaped, {}), (f"a={quote_plus(ISSUED)}", FORM)):
            handoff = await hook.handoff(body, headers)
            assert (handoff.data, handoff.text) == ({"a": "[secret]"}, None)

    async def test_long_ids_that_begin_alike_are_two_events(self, hook):
        for end in "abb":
            await hook.send("{}", {"Idempotency-Key": "x" * 300 + end})
        assert len(await hook.events()) == 2

    async def test_an_issued_secret_is_named_and_never_shown(self, hook):
        world, task = hook.world, hook.task
        await world.call("task update", id=task, name="renamed")
        assert (await world.call("task webhook", id=task))["webhook"]["secret"] == "${HOOK}"
        assert (await hook.signed("{}", {"Authorization": "Bearer ${HOOK}"})).status_code == 401
        with pytest.raises(WakefulError, match="takes the name of a secret") as refused:
            await world.call("task webhook", id=task, useSecret=OTHER)
        assert OTHER not in refused.value.message

        await world.call("secret set", name="HOOK", value=f"{OTHER}\n")
        assert (await hook.send()).status_code == 401
        assert (await hook.signed("{}", gitlab(OTHER, "", None))).status_code == 200
        await world.call("secret delete", name="HOOK")
        assert (await hook.signed("{}", gitlab("", "", None))).status_code == 401
        assert "is not set" in (await hook.warnings())[-1]

        rotated = await world.call("task webhook", id=task, rotate=True)
        own = gitlab(rotated["webhook"]["secret"], "", None)
        assert ((await hook.signed("{}", own)).status_code, rotated["warnings"]) == (200, [])


async def test_refusals_are_told_once_and_leave_a_row_for_each_reason(hook, tmp_path, caplog):
    world, wrong = hook.world, {"X-Gitlab-Token": "a-stranger's-guess"}
    await world.call("channel add", name="me", url=f"file://{tmp_path}/told")
    await world.call("task update", id=hook.task, deliver=["me"])

    async def stored(query):
        ledger = world.engine.ledger
        return await ledger.read(lambda it: it.connection.execute(text(query)).scalars().all())

    for _ in range(3):
        for _ in range(10):
            await hook.signed("{}", wrong)
        world.engine.clock.move_awake_to(world.now + timedelta(days=2))
    await hook.signed("{}", {})
    await hook.send(b"x" * 1_100_000)
    await world.call("task stop", id=hook.task)
    assert (await hook.send()).status_code == 409

    warnings = await hook.warnings()
    causes = ["no signature", "was wrong", "over 1 MiB", "not enabled"]
    assert [cause in it for cause, it in zip(causes, warnings, strict=True)] == [True] * 4
    assert "2027-03-05" in warnings[1]
    alerts = await stored("SELECT text FROM deliveries")
    assert (len(alerts), len(await stored("SELECT code FROM streaks"))) == (3, 4)
    assert caplog.text.count("was wrong") == 3
    assert "guess" not in caplog.text + repr(alerts)
    world.engine.clock.move_awake_to(world.now + timedelta(days=3))
    assert await hook.warnings() == []


def test_the_command_line_takes_an_issued_secret_from_standard_input(host):
    task = host.add(message="Hi", onWebhook=True)
    said = host.cli("secret", "set", "HOOK", input=f"{ISSUED}\n").stdout
    said += host.cli("task", "webhook", task, "--use-secret", "HOOK").stdout
    statuses = [
        host.http("POST", f"/hooks/{task}", "{}", gitlab(it, "", None))[0] for it in (ISSUED, OTHER)
    ]
    assert statuses == [200, 401]
    said += host.cli("task", "webhook", task).stdout + json.dumps(host.call("audit"))
    assert ("${HOOK}" in said, "was wrong" in said, ISSUED in said) == (True, True, False)

    token = host.call("token create", name="limited", scopes=["tasks"])["token"]
    asked = json.dumps({"id": task, "useSecret": "HOOK"})
    _, reply = host.http(
        "POST", "/api/v1/task/webhook", asked, {"Authorization": f"Bearer {token}"}
    )
    assert reply["error"] == "--use-secret needs a token with the scope admin."

"""The senders of webhooks: how each proves itself, and where it names an event and its id."""

import base64
import hmac
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote_to_bytes

from standardwebhooks import Webhook

from wakeful.domain.types import json_object

REPLAY_WINDOW_SECONDS = 300
_SECONDS = re.compile(r"[0-9]{1,11}")
_BASE64_SECRET = re.compile(r"(whsec_)?[A-Za-z0-9+/]{16,}={0,2}")
_SIGNED_WITH_A_TIME = re.compile(rb"[0-9]{10}\.\s*\{|v0:[0-9]{10}:")


@dataclass(frozen=True)
class Post:
    """A webhook's request, unparsed."""

    headers: Mapping[str, str]
    """By names in lower case, with values read as Latin-1."""
    body: bytes
    query: str = ""


@dataclass(frozen=True)
class Proof:
    holds: bool
    signed_at: float | None = None
    """In seconds, if the sender signs a time."""

    def is_fresh(self, now: datetime) -> bool:
        at = self.signed_at
        return at is None or abs(now.timestamp() - at) <= REPLAY_WINDOW_SECONDS


Scheme = Callable[[str, str, Post], Proof]
"""Takes the secret, the value of the sender's header, and the webhook."""


def _same(shown: str, wanted: str) -> bool:
    return hmac.compare_digest(shown.encode("latin-1"), wanted.encode())


def _mac(secret: str, signed: bytes) -> bytes:
    return hmac.digest(secret.encode(), signed, "sha256")


def _token(secret: str, shown: str, post: Post) -> Proof:
    return Proof(_same(shown, secret))


def _authorization(secret: str, shown: str, post: Post) -> Proof:
    kind, _, token = shown.partition(" ")
    if kind.lower() != "basic":
        return Proof(kind.lower() == "bearer" and _same(token, secret))
    try:
        password = base64.b64decode(token).partition(b":")[2]
    except ValueError:
        return Proof(False)
    return Proof(hmac.compare_digest(password, secret.encode()))


def _of_body(prefix: str = "", spell: Callable[[bytes], str] = bytes.hex) -> Scheme:
    def prove(secret: str, shown: str, post: Post) -> Proof:
        # Or an old signature of Stripe's or Slack's would pass here, with its time in the body.
        is_other = _SIGNED_WITH_A_TIME.match(post.body)
        return Proof(not is_other and _same(shown, prefix + spell(_mac(secret, post.body))))

    return prove


_HEX, _SHA256 = _of_body(), _of_body("sha256=")
_BASE64 = _of_body(spell=lambda mac: base64.b64encode(mac).decode())


def _gitea(secret: str, shown: str, post: Post) -> Proof:
    """Unlike GitHub, it signs the JSON that its form holds, and not the form."""
    if post.body.startswith(b"payload="):
        escaped = post.body.removeprefix(b"payload=").replace(b"+", b" ")
        post = Post(post.headers, unquote_to_bytes(escaped))
    return _HEX(secret, shown, post)


def _linear(secret: str, shown: str, post: Post) -> Proof:
    if not (proof := _HEX(secret, shown, post)).holds:
        return proof
    try:
        return Proof(True, json_object(post.body.decode())["webhookTimestamp"] / 1000)
    except (ValueError, KeyError, TypeError, OverflowError):
        return proof


def _stripe(secret: str, shown: str, post: Post) -> Proof:
    """While a secret is rolled, the header has a v1 for the old one and for the new."""
    items = [it.strip().partition("=") for it in shown.split(",")]
    time = next((value for key, _, value in items if key == "t"), "")
    if not _SECONDS.fullmatch(time):
        return Proof(False)
    wanted = _mac(secret, f"{time}.".encode() + post.body).hex()
    return Proof(any(key == "v1" and _same(value, wanted) for key, _, value in items), int(time))


def _slack(secret: str, shown: str, post: Post) -> Proof:
    if not _SECONDS.fullmatch(time := post.headers.get("x-slack-request-timestamp", "")):
        return Proof(False)
    wanted = "v0=" + _mac(secret, f"v0:{time}:".encode() + post.body).hex()
    return Proof(_same(shown, wanted), int(time))


def _standard(prefix: str) -> Scheme:
    """Standard Webhooks, which Svix sends under its own headers. It too may sign several times."""

    def prove(secret: str, shown: str, post: Post) -> Proof:
        id, time = (post.headers.get(f"{prefix}-{it}", "") for it in ("id", "timestamp"))
        # The library skips what is not Base64, which would leave a short key of another secret.
        if not (id and _SECONDS.fullmatch(time) and _BASE64_SECRET.fullmatch(secret)):
            return Proof(False)
        try:
            wanted = Webhook(secret).sign(id, datetime.fromtimestamp(int(time), UTC), post.body)
        except ValueError:
            return Proof(False)
        return Proof(any(_same(it, wanted) for it in shown.split()), int(time))

    return prove


@dataclass(frozen=True)
class Sender:
    """`ids` and `events` are places to look, in order: a header, or `.key.key` in the body."""

    name: str
    """Empty for a scheme that many senders share."""
    header: str
    scheme: Scheme
    ids: str = ""
    events: str = ""

    def matches(self, post: Post) -> bool:
        """Whether it sent this. Its event header decides, as others may share its scheme."""
        telling = next((it for it in self.events.split() if it[0] != "."), self.header)
        return bool(self.name) and telling in post.headers


ANYONE = Sender("", "authorization", _authorization)
# Gitea and Forgejo also send GitHub's headers, so they come first.
SENDERS = (
    Sender("Gitea", "x-gitea-signature", _gitea, "x-gitea-delivery", "x-gitea-event"),
    Sender("GitHub", "x-hub-signature-256", _SHA256, "x-github-delivery", "x-github-event"),
    Sender("GitLab", "x-gitlab-token", _token, "", "x-gitlab-event"),
    Sender("Bitbucket", "x-hub-signature", _SHA256, "x-request-uuid x-request-id", "x-event-key"),
    Sender("Shopify", "x-shopify-hmac-sha256", _BASE64, "x-shopify-webhook-id", "x-shopify-topic"),
    Sender("Linear", "linear-signature", _linear, "linear-delivery", "linear-event"),
    Sender("Sentry", "sentry-hook-signature", _HEX, "request-id", "sentry-hook-resource"),
    Sender("Stripe", "stripe-signature", _stripe, ".id", ".type"),
    Sender(
        "Slack", "x-slack-signature", _slack, ".event_id .trigger_id", ".event.type .type .command"
    ),
    Sender("", "svix-signature", _standard("svix"), "svix-id"),
    Sender("", "webhook-signature", _standard("webhook"), "webhook-id"),
    ANYONE,
)
ANY_SENDERS_IDS = "webhook-id x-github-delivery idempotency-key"


def proofs(secret: str, post: Post) -> dict[Sender, Proof]:
    """One for each scheme whose header is there. A proxy may add its own, so any will do."""
    shown = (it for it in SENDERS if it.header in post.headers)
    return {it: it.scheme(secret, post.headers[it.header], post) for it in shown}


def look_up(places: str, post: Post, data: dict[str, Any] | None) -> str:
    """The first text that is at one of these places."""
    for place in places.split():
        value: object = data if place[0] == "." else post.headers.get(place)
        for key in place.split(".")[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        if value and isinstance(value, str):
            return value
    return ""

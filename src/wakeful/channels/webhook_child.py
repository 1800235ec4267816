"""The light child process that posts webhooks and pings the heartbeat monitor.

A server may close a kept connection just as we write to it, and nobody can tell that from a lost
answer. A new connection for each request costs a handshake, and leaves no such doubt.
"""

import base64
import string
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import quote, unquote, urlsplit
from urllib.request import AbstractHTTPHandler, OpenerDirector, ProxyHandler, Request

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from wakeful import __version__
from wakeful.channels.protocol import CONNECT_LIMIT, Attempt, judge_status
from wakeful.channels.sending import SendTracker, current_tracker, run_sender, trusted_authorities


async def post(url: str, id: str, body: str, secret: str, limit: float) -> object:
    now, payload = datetime.now(UTC), body.encode()
    try:
        signature = Webhook(secret).sign(id, now, payload)
    except (ValueError, EmptyWebhookSecretError):
        return {"invalid": "The webhook's signing secret is not base64. Add the channel again."}
    headers = {
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signature,
    }
    return vars(await SendTracker(url).run(lambda it: _exchange(it, url, payload, headers), limit))


async def get(url: str, limit: float) -> object:
    return vars(await SendTracker(url).run(lambda it: _exchange(it, url, None, {}), limit))


def _exchange(
    tracker: SendTracker, url: str, body: bytes | None, headers: dict[str, str]
) -> Attempt:
    tracker.begin_request()
    try:
        with _opener().open(_request(url, body, headers), timeout=CONNECT_LIMIT) as response:
            words = _reason(tracker, response) if response.status >= 400 else ""
            wait = response.headers.get("Retry-After")
            return tracker.record(judge_status(response.status, words, wait))
    except (OSError, HTTPException) as error:
        return tracker.record_error(error)


def _request(url: str, body: bytes | None, headers: dict[str, str]) -> Request:
    address = urlsplit(url)
    login, _, server = address.netloc.rpartition("@")
    if login:
        pair = f"{unquote(address.username or '')}:{unquote(address.password or '')}"
        headers = {**headers, "Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    bare = address._replace(netloc=server.encode("idna").decode()).geturl()
    return Request(quote(bare, safe=string.punctuation), body, headers)


def _reason(tracker: SendTracker, response: HTTPResponse) -> str:
    """The start of the body, if it comes soon. The status has already decided the verdict."""
    with suppress(OSError, HTTPException):
        if tracker.connection:
            tracker.connection.settimeout(0.5)
        return tracker.quote(response.read1(16384).decode(errors="replace"))
    return ""


class _Plain(HTTPConnection):
    def connect(self) -> None:
        super().connect()
        self.sock.settimeout(None)  # From here on, the tracker keeps the time.
        current_tracker.get().before_first_byte(self.sock)


class _Secure(_Plain, HTTPSConnection):
    pass


class _Handler(AbstractHTTPHandler):
    http_request = https_request = AbstractHTTPHandler.do_request_

    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Plain, request)

    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Secure, request, context=trusted_authorities())


@cache
def _opener() -> OpenerDirector:
    """An opener that uses proxies, and neither follows redirects nor retries."""
    opener = OpenerDirector()
    opener.addheaders = [("User-Agent", f"Wakeful/{__version__}")]
    opener.add_handler(ProxyHandler())
    opener.add_handler(_Handler())
    return opener


if __name__ == "__main__":
    run_sender(post=post, get=get)

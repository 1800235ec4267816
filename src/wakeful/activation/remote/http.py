"""Fetching a page for a watch, and learning cheaply that it is the same as before."""

import asyncio
import hashlib
import ssl
from abc import abstractmethod
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from wakeful import __version__
from wakeful.activation.watcher import (
    LARGEST_READING,
    Entries,
    Look,
    Text,
    Unchanged,
    Watcher,
    invalid,
)
from wakeful.domain.trigger import CheckFailed, Watch

MOST_REDIRECTS = 5
_TEMPORARY = {408, 429, 502, 503, 504}
_HARMLESS_HEADERS = {"accept", "accept-language", "user-agent"}
_NETWORK_FAULTS = (
    httpx2.NetworkError,
    httpx2.TimeoutException,
    httpx2.RemoteProtocolError,
    httpx2.ProxyError,
)


@dataclass(frozen=True)
class Page:
    response: httpx2.Response
    body: bytes

    @property
    def media_type(self) -> str:
        content_type: str = self.response.headers.get("content-type", "")
        return content_type.partition(";")[0].strip().lower()

    @property
    def text(self) -> str:
        return self.body.decode(self.response.encoding or "utf-8", "replace")


class HttpWatcher(Watcher):
    @abstractmethod
    def read(self, page: Page, select: str | None) -> Text | Entries:
        """Runs in a thread, so that a huge page does not hold up the others."""

    def validate(self, watch: Watch) -> None:
        try:
            url = httpx2.URL(watch.target)
        except (httpx2.InvalidURL, ValueError) as error:
            raise invalid(f"Correct the URL: {error}") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise invalid("Give a URL that starts with http:// or https:// and a server's name.")

    async def look(self, look: Look) -> Text | Entries | Unchanged:
        known = look.hint or {}
        page = await _fetch(look, known)
        if page is None:
            return Unchanged(known)
        hint = {**known, **_validators(page.response), "body": _digest(page.body)}
        if hint["body"] == known.get("body"):
            return Unchanged(hint)
        reading = await asyncio.to_thread(self.read, page, look.select)
        # Many pages differ in a token or a timestamp on each visit. The host is spared those.
        hint["reading"] = _digest(repr(reading).encode())
        if hint["reading"] == known.get("reading"):
            return Unchanged(hint | {"body": known["body"]})
        return replace(reading, hint=hint)


@cache
def _client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        timeout=None,  # The host limits the whole check.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        headers={"User-Agent": f"Wakeful/{__version__}"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # Tasks share this client.
    )


async def _fetch(look: Look, known: dict[str, str]) -> Page | None:
    """None if the server says that it is not modified."""
    url = first = httpx2.URL(look.target)
    headers = look.headers
    try:
        # By hand, since the library would pass a header such as X-Api-Key to any server.
        for _ in range(MOST_REDIRECTS + 1):
            if url.origin != first.origin:
                headers = {k: v for k, v in headers.items() if k in _HARMLESS_HEADERS}
            conditions = _conditions(url, known)
            sent = [(k.encode(), v.encode()) for k, v in (headers | conditions).items()]
            request = _client().build_request("GET", url, headers=sent)
            async with aclosing(await _client().send(request, stream=True)) as response:
                if response.status_code == 304 and conditions:
                    await _body(response)  # Reading to the end frees the connection for reuse.
                    return None
                if response.next_request is None:
                    return await _page(response)
                url = response.next_request.url
    except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
        raise _no_answer(url, error) from None
    raise CheckFailed(
        "watch_http_error",
        f"{first.host} redirects more than {MOST_REDIRECTS} times. Watch the final address.",
    )


async def _page(response: httpx2.Response) -> Page:
    server, status = response.url.host, response.status_code
    if not response.is_success:
        passing = status in _TEMPORARY
        fix = "The watch will try again" if passing else "Check the URL and its headers"
        raise CheckFailed(
            "watch_http_error", f"{server} answered HTTP {status}. {fix}.", passing=passing
        )
    body = await _body(response)
    if not body.strip():
        raise CheckFailed("watch_empty", f"{server} sent an empty reply. Check the URL.")
    return Page(response, body)


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST_READING:
            raise CheckFailed(
                "watch_too_large",
                f"{response.url.host} sent over {LARGEST_READING >> 20} MiB. Watch a smaller page.",
            )
    return bytes(body)


def _validators(response: httpx2.Response) -> dict[str, str]:
    modified = response.headers.get("last-modified", "")
    return {
        "url": _digest(str(response.url).encode()),
        "etag": response.headers.get("etag", ""),
        # A page served in the second it was written may change again under the same date.
        "modified": "" if modified == response.headers.get("date") else modified,
    }


def _conditions(url: httpx2.URL, known: dict[str, str]) -> dict[str, str]:
    """Validators hold only for the address that gave them, and a redirect may lead elsewhere."""
    if known.get("url") != _digest(str(url).encode()):
        return {}
    if known["etag"]:
        return {"if-none-match": known["etag"]}
    return {"if-modified-since": known["modified"]} if known["modified"] else {}


def _no_answer(url: httpx2.URL, error: Exception) -> CheckFailed:
    why = str(error) or type(error).__name__
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return CheckFailed(
            "watch_tls_failed",
            f"The certificate of {url.host} is not trusted: {why}. For a private authority, "
            "start the host with SSL_CERT_FILE.",
        )
    if isinstance(error, _NETWORK_FAULTS):
        message = f"No answer from {url.host}: {why}. The watch will try again."
        return CheckFailed("watch_unreachable", message, passing=True)
    return CheckFailed("watch_http_error", f"{url.host} cannot be read: {why}. Check the URL.")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

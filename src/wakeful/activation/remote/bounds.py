"""Holds a confined watch's requests to its task's hosts, by the same rule as the `fetch` tool."""

import asyncio
from typing import Any

import httpx2

from wakeful.activation.remote.client import client_through
from wakeful.domain.hosts import join_host, plain_name
from wakeful.domain.trigger import CheckFailed
from wakeful.sandbox.fetch_rule import FetchRule, Permit, domains_within
from wakeful.sandbox.guard import Refused, guarded, require_permitted
from wakeful.sandbox.network.bound import BoundSecret
from wakeful.sandbox.network.owners_proxy import owners_proxy
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.network.scrubbing import Scrubber, swap


class Bounds:
    """Sends one check's requests. The first is the watch's own, and the others are redirects."""

    def __init__(self, reach: list[Any], listed_only: bool, secrets: list[dict[str, Any]]) -> None:
        self._rule = FetchRule(Reach(*reach), listed_only=listed_only)
        self._secrets = [BoundSecret(**it) for it in secrets]
        self._first: Permit | None = None
        self.scrub = Scrubber(self._secrets)

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        url, reach = request.url, self._rule.reach
        name, port = _server(url)
        if self._first is None:
            self._first = Permit(str(url), frozenset(domains_within(str(url))))
            # `provision` has seen to it that they are bound to this host.
            request.headers = httpx2.Headers(swap(b"", request.headers.raw, self._secrets)[1])
        elif self._rule.follow(self._first, str(url)):
            reach = reach._replace(listed=(*reach.listed, join_host(name, port)))
        try:
            if proxy := owners_proxy(url.scheme, url.host):
                await asyncio.to_thread(require_permitted, reach, name, port)
                return await client_through(proxy).send(request, stream=True)
            with guarded(reach, name, port):
                return await client_through(None).send(request, stream=True)
        except Refused as refusal:
            raise CheckFailed("sandbox_denied", str(refusal), refused=refusal.host) from None


def _server(url: httpx2.URL) -> tuple[str, int]:
    """As the library reads it, since that is where the request goes."""
    try:
        if url.scheme not in ("http", "https") or "*" in url.host:
            raise ValueError("it is no web address")
        return plain_name(url.raw_host.decode()), url.port or (443 if url.scheme == "https" else 80)
    except ValueError as error:
        raise httpx2.InvalidURL(str(error)) from None

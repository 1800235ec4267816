"""The requests that the proxy reads: where each may go, and which secrets it carries there."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace

import h11

from wakeful.domain.hosts import clean_host, is_address, join_host, split_host
from wakeful.errors import WakefulError
from wakeful.sandbox.network.bound import BoundSecret
from wakeful.sandbox.network.dialing import Dialer, Refusal, Upstream
from wakeful.sandbox.network.messages import Peer, exchange, onward, without
from wakeful.sandbox.network.scrubbing import Scrubber
from wakeful.sandbox.network.swapping import swap
from wakeful.sandbox.network.wire import BROKEN, hang_up, race, read

_IDLE_SECONDS = 60
_HOST = re.compile(rb"[\w.:\[\]-]{1,260}")
_WHOLE_URL = re.compile(rb"(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*).*", re.IGNORECASE)


class Forwarder:
    def __init__(self, dialer: Dialer, secrets: Sequence[BoundSecret]) -> None:
        self._dialer, self._secrets = dialer, secrets
        self._scrubber = Scrubber(secrets)

    def secrets_for(self, upstream: Upstream) -> list[BoundSecret]:
        return [it for it in self._secrets if it.is_for(upstream.names, upstream.port)]

    def may_be_shared(self, upstream: Upstream) -> bool:
        """Whether its server may be a CDN's, which answers for strangers' names too."""
        return not (upstream.is_private or is_address(upstream.name))

    def check_name(self, name: str, upstream: Upstream) -> None:
        """For the name that a connection asks its server for, in TLS or as the Host."""
        is_other = self.may_be_shared(upstream) and name not in upstream.names
        if is_other and not self._dialer.reach.lists(name, upstream.port):
            raise self._dialer.refuse(name, upstream.port)

    async def forward(self, client: Peer, request: h11.Request | None) -> None:
        """Requests that each name their host. A connection is kept while that stays the same."""
        while request:
            scheme, host, _ = _split_url(request)
            name, port = host_and_port(host, 443 if scheme == b"https" else 80)
            upstream = await self._dialer.dial(name, port, plain=scheme == b"http")
            async with aclosing(upstream.wire):
                if scheme == b"https":
                    await upstream.secure(name)
                server = Peer(upstream.stream, h11.CLIENT)
                while request and _split_url(request)[:2] == (scheme, host):
                    if not await self._exchange(client, server, upstream, request):
                        return
                    request = await next_request(client)
                    if not upstream.wire.is_quiet():
                        break

    async def forward_within(self, client: Peer, tunnel: Upstream) -> None:
        """Requests in a tunnel, which go to its host whatever they name."""
        server, request = Peer(tunnel.stream, h11.CLIENT), await next_request(client)
        while request and await self._exchange(client, server, tunnel, request):
            # If the server hangs up first, the client must learn of it at once.
            asking, closing = await race(next_request(client), read(tunnel.stream))
            request = asking.result() if closing.cancelled() else None

    async def _exchange(
        self, client: Peer, server: Peer, upstream: Upstream, request: h11.Request
    ) -> bool:
        """Whether both connections can take another."""
        secrets, is_new = self.secrets_for(upstream), server.http.their_http_version is None
        outgoing = await self._rewrite(request, upstream, secrets)
        try:
            await exchange(client, server, outgoing, self._scrubber if secrets else None)
        except BROKEN:
            # On a connection that was kept open, silence tells the client to try again.
            if is_new and client.http.their_state is not h11.ERROR:
                raise Refusal(502, f"{upstream} hung up, or did not answer in HTTP.") from None
            raise
        return client.start_next() and server.start_next()

    async def _rewrite(
        self, request: h11.Request, upstream: Upstream, secrets: list[BoundSecret]
    ) -> h11.Request:
        path, headers = _path_of(request), onward(request)
        host = dict(request.headers).get(b"host")
        if host is None:
            headers.insert(0, (b"Host", host := str(upstream).encode()))
        name, port = host_and_port(host, upstream.port)
        if secrets and (name not in upstream.names or port != upstream.port):
            asked = join_host(name, port)
            raise Refusal(403, f"A request to {upstream} cannot name {asked} as its Host.")
        self.check_name(name, upstream)
        if secrets:
            carried = [it for it in secrets if swap(path, headers, [it]) != (path, headers)]
            if carried and not upstream.may_carry_secrets:
                raise Refusal(
                    403,
                    f"Use https:// for {upstream.name}. A secret goes over plain HTTP only to a "
                    "private address that it is bound to, with --only-at ADDRESS:PORT.",
                )
            path, headers = swap(path, headers, [await self._renewed(it) for it in carried])
            # Compression would hide a secret from the scrubber.
            headers = without(headers, [b"accept-encoding", b"sec-websocket-extensions"])
            headers.append((b"Accept-Encoding", b"identity"))
        if upstream.proxy_headers is not None:
            path = b"http://" + join_host(upstream.name, upstream.port).encode() + path
            headers += upstream.proxy_headers
        return h11.Request(method=request.method, target=path, headers=headers)

    async def _renewed(self, secret: BoundSecret) -> BoundSecret:
        if secret.renew is None:
            return secret
        try:
            renewed = replace(secret, value=(await secret.renew()).strip())
        except (OSError, WakefulError) as error:
            raise Refusal(502, f"The login could not be renewed: {error}") from None
        self._scrubber.add(renewed)
        return renewed


@asynccontextmanager
async def refusing(client: Peer) -> AsyncIterator[Peer]:
    """Answers a refusal that is raised within."""
    try:
        yield client
    except Refusal as refusal:
        with suppress(h11.LocalProtocolError):  # The answer to HEAD takes no body.
            await client.refuse(refusal)
    await hang_up(client.stream)


async def next_request(client: Peer) -> h11.Request | None:
    try:
        async with asyncio.timeout(_IDLE_SECONDS):
            event = await client.next_event()
    except h11.RemoteProtocolError as error:
        text = "That is not an HTTP/1.1 request, or its head is over 64 KiB."
        raise Refusal(error.error_status_hint, text) from None
    return event if isinstance(event, h11.Request) else None


def host_and_port(text: bytes, usual_port: int) -> tuple[str, int]:
    """Never a pattern: what is refused is offered to the owner to grant."""
    with suppress(WakefulError):
        if _HOST.fullmatch(text):
            name, port = split_host(clean_host(text.decode()))
            return name, port or usual_port
    raise Refusal(400, "The request names no valid host.")


def _split_url(request: h11.Request) -> tuple[bytes, bytes, bytes]:
    """Its scheme, host and path."""
    if url := _WHOLE_URL.fullmatch(request.target):
        return url[1].lower(), url[2], url[3] if url[3].startswith(b"/") else b"/" + url[3]
    raise Refusal(400, "This is a proxy. Ask it for a whole http:// address, or to CONNECT.")


def _path_of(request: h11.Request) -> bytes:
    if request.method == b"CONNECT":
        raise Refusal(400, "CONNECT must be a connection's first request.")
    return request.target if request.target.startswith(b"/") else _split_url(request)[2]

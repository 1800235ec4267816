"""HTTP/1.1 messages over a stream, and passing one request and its reply on."""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus

import h11
from anyio.abc import ByteStream

from wakeful.sandbox.network.dialing import Refusal
from wakeful.sandbox.network.scrubbing import Headers, Scrubber, copy_frames
from wakeful.sandbox.network.wire import BROKEN, CHUNK, copy, read, splice, stop, together

_FOR_ONE_HOP = {
    *(b"connection", b"keep-alive", b"te", b"upgrade"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}
_TO_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class Peer:
    """One side of the proxy. A message's head is limited to about 64 KiB."""

    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        """`role` is the proxy's own."""
        self.stream, self.http = stream, h11.Connection(role, max_incomplete_event_size=CHUNK)

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await read(self.stream))
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send(data)

    def start_next(self) -> bool:
        """Whether the connection can take another request."""
        is_done = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        if is_done:
            self.http.start_next_cycle()
        return is_done

    async def refuse(self, refusal: Refusal) -> None:
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        status, body = refusal.status, f"Wakeful's sandbox: {refusal}\n".encode()
        # Of a refused tunnel, most tools show the status line at most.
        reason = body.strip() if status == 403 else HTTPStatus(status).phrase.encode()
        headers = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        await self.send(h11.Response(status_code=status, reason=reason, headers=headers))
        await self.send(h11.Data(body))
        await self.send(h11.EndOfMessage())


def onward(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    """The headers for the next hop. After any upgrade but this one, requests could not be read."""
    given = dict(message.headers)
    dropped = _FOR_ONE_HOP | ({b"content-length"} if b"transfer-encoding" in given else set())
    kept = [it for it in message.headers.raw_items() if it[0].lower() not in dropped]
    return kept + (_TO_WEBSOCKET if given.get(b"upgrade", b"").lower() == b"websocket" else [])


def without(headers: Headers, names: Iterable[bytes]) -> Headers:
    return [it for it in headers if it[0].lower() not in names]


async def exchange(
    client: Peer, server: Peer, request: h11.Request, scrubber: Scrubber | None
) -> None:
    """Both ways at once, since a server may say 100 Continue, or refuse, before the body."""
    await server.send(request)
    sending = asyncio.create_task(_pass_body(client, server))
    replying = asyncio.create_task(_pass_reply(server, client, request, scrubber))
    try:
        await asyncio.wait((sending, replying), return_when=asyncio.FIRST_COMPLETED)
        if sending.done():
            sending.result()
        await replying
    finally:
        await stop(sending, replying)
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        await _pass_websocket(client, server, scrubber)


async def _pass_body(client: Peer, server: Peer) -> None:
    while True:
        event = await client.next_event()
        try:
            await server.send(event if isinstance(event, h11.Data) else h11.EndOfMessage())
        except BROKEN:
            return  # Its reply may say why.
        if not isinstance(event, h11.Data):
            return


async def _pass_reply(
    server: Peer, client: Peer, request: h11.Request, scrubber: Scrubber | None
) -> None:
    while isinstance(head := await server.next_event(), h11.InformationalResponse):
        if client.http.their_http_version != b"1.0":
            await client.send(_passed_on(head, onward(head), scrubber))
        if head.status_code == 101:
            return
    if not isinstance(head, h11.Response):
        raise ConnectionResetError
    headers, body = without(onward(head), [b"connection", b"upgrade"]), None
    if scrubber:
        has_body = request.method != b"HEAD" and head.status_code not in (204, 304)
        encoding = b",".join(it for name, it in head.headers if name == b"content-encoding")
        body = scrubber.body(encoding if has_body else b"")
        if body.is_unpacked:
            headers = without(headers, [b"content-encoding", b"content-length"])
    if server.http.our_state is h11.MUST_CLOSE:
        headers.append((b"Connection", b"close"))
    await client.send(_passed_on(head, headers, scrubber))
    while isinstance(event := await server.next_event(), h11.Data):
        for piece in body.feed(bytes(event.data)) if body else [event.data]:
            await client.send(h11.Data(piece))
            await asyncio.sleep(0)
    if body:
        await client.send(h11.Data(body.end()))
    await client.send(h11.EndOfMessage())


def _passed_on(
    head: h11.Response | h11.InformationalResponse, headers: Headers, scrubber: Scrubber | None
) -> h11.Event:
    reason = head.reason
    if scrubber:
        reason, headers = scrubber(reason), [(scrubber(k), scrubber(it)) for k, it in headers]
    return type(head)(status_code=head.status_code, reason=reason, headers=headers)


async def _pass_websocket(client: Peer, server: Peer, scrubber: Scrubber | None) -> None:
    await server.stream.send(client.http.trailing_data[0])
    early = server.http.trailing_data[0]
    if scrubber:
        frames = copy_frames(early, server.stream, client.stream, scrubber)
        await together(copy(client.stream, server.stream), frames)
    else:
        await client.stream.send(early)
        await splice(client.stream, server.stream)

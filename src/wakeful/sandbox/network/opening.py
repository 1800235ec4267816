"""Telling from its first bytes what a connection carries, and for which host."""

import asyncio
import re
import ssl
from contextlib import suppress
from typing import Literal, NamedTuple

from anyio.abc import ByteStream

from wakeful.sandbox.network.wire import CHUNK, Wire, race, read

_TLS_HANDSHAKE = b"\x16"
_REQUEST_LINE = re.compile(rb"[!-~][^\n]*\sHTTP/", re.IGNORECASE)
_UNFINISHED_LINE = re.compile(rb"([!-~][\t\r -\xff]*)?")
_SECONDS = 30


class Opening(NamedTuple):
    kind: Literal["tls", "http", "other"]
    server_name: str | None = None


async def read_opening(client: Wire, server: ByteStream) -> Opening:
    """The client's bytes are put back. If the server speaks first, as in SSH, it is passed on."""
    asking, greeting = await race(read(client), read(server))
    seen = b"" if asking.cancelled() else asking.result()
    opening: Opening | None = Opening("other")
    if not greeting.cancelled():
        await client.send(greeting.result())
    elif seen:
        async with asyncio.timeout(_SECONDS):
            while (opening := recognise(seen)) is None:
                if len(seen) > CHUNK or not (more := await read(client)):
                    raise ConnectionAbortedError
                seen += more
    client.unread(seen)
    return opening or Opening("other")


def recognise(start: bytes) -> Opening | None:
    """None if it takes more bytes to tell."""
    if start.startswith(_TLS_HANDSHAKE):
        return _read_hello(start)
    if _REQUEST_LINE.match(start.lstrip()):
        return Opening("http")
    return None if _UNFINISHED_LINE.fullmatch(start.lstrip()) else Opening("other")


def _read_hello(start: bytes) -> Opening | None:
    """OpenSSL reads it, as a server with no certificate that gives up once it knows the name."""
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    incoming.write(start)
    with suppress(ssl.SSLError):
        try:
            context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
        except ssl.SSLWantReadError:
            if not names:
                return None
    if not names:
        raise ConnectionAbortedError  # A server might find a name in it all the same.
    return Opening("tls", names[0])

"""The port that devices call. It shares nothing with the API."""

import asyncio
import errno
import logging
import socket
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Protocol

from wakeful.devices.wire import (
    LARGEST_FROM_STRANGER,
    LARGEST_REPLY,
    LARGEST_REQUEST,
    PULSE,
    SILENCE,
    Data,
    Greeting,
    Line,
    Reply,
    Request,
)
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault

log = logging.getLogger(__name__)

DEFAULT_PORT = 7412
MOST_CONNECTIONS = 96
MOST_FROM_ONE_ADDRESS = 32
_UPLOAD_SECONDS = 30
_FAILED = Problem(code="device_failed", message=msg("It failed. See `wakeful host logs` there."))
_TOO_LARGE = Problem(
    code="reply_too_large",
    message=msg(
        "The answer is over {largest_reply} MiB. Ask for less with --limit.",
        largest_reply=LARGEST_REPLY >> 20,
    ),
)


class Answerer(Protocol):
    answering: ssl.SSLContext

    async def answer(self, line: Line, request: Request) -> Data: ...


def bound(bind: str | None, port: int | None) -> socket.socket:
    """With no `bind`, on every address. With no `port`, on the default one or else on any."""
    is_dual = bind in (None, "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in (bind or "") else socket.AF_INET
    where = (bind or "", DEFAULT_PORT if port is None else port)
    try:
        return socket.create_server(where, family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return bound(bind, 0)
        raise WakefulError(
            "address_unavailable",
            "Cannot listen for devices: {strerror}. Free the port, or choose another with "
            "`wakeful device invite --port N --bind ADDRESS`.",
            strerror=error.strerror,
        ) from None


class Listener:
    """It accepts by hand: asyncio's server can neither count handshakes nor change its trust."""

    def __init__(self, server: socket.socket, answerer: Answerer) -> None:
        server.setblocking(False)
        self.port: int = server.getsockname()[1]
        self.calls: set[asyncio.Task[None]] = set()
        self._server, self._answerer = server, answerer
        self._callers: Counter[str] = Counter()
        self._accepting = asyncio.create_task(self._accept())

    async def close(self) -> None:
        """Calls that are under way go on, so that each can be told why it ends."""
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._server.close()

    async def _accept(self) -> None:
        while True:
            try:
                connection, peer = await asyncio.get_running_loop().sock_accept(self._server)
            except OSError:  # As when the process is out of descriptors.
                await asyncio.sleep(1)
                continue
            host = peer[0]
            if len(self.calls) >= MOST_CONNECTIONS or self._callers[host] >= MOST_FROM_ONE_ADDRESS:
                connection.close()
            else:
                self._callers[host] += 1
                self.calls.add(call := asyncio.create_task(self._take(connection, host)))
                call.add_done_callback(self.calls.discard)
            await asyncio.sleep(0)  # A full backlog is accepted without ever yielding.

    async def _take(self, connection: socket.socket, host: str) -> None:
        try:
            with suppress(OSError, ValueError), closing(await self._secure(connection)) as line:
                await _converse(line, self._answerer.answer)
        finally:
            self._callers -= Counter([host])

    async def _secure(self, connection: socket.socket) -> Line:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport, protocol = await loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader),
            connection,
            ssl=self._answerer.answering,
            ssl_handshake_timeout=SILENCE,
        )
        return Line(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


async def _converse(line: Line, answer: Callable[[Line, Request], Awaitable[Data]]) -> None:
    line.send(Greeting())
    async with asyncio.timeout(_UPLOAD_SECONDS if line.certificate else SILENCE):
        largest = LARGEST_REQUEST if line.certificate else LARGEST_FROM_STRANGER
        request = await line.receive(Request, largest)
    working = asyncio.create_task(_reply_to(request, answer(line, request)))
    gone = asyncio.create_task(line.hung_up())
    try:
        either = (working, gone)
        while not (await asyncio.wait(either, timeout=PULSE, return_when="FIRST_COMPLETED"))[0]:
            line.send()
        if working.done():
            line.send(working.result())
            await asyncio.wait([gone], timeout=_UPLOAD_SECONDS)
    finally:
        working.cancel()
        gone.cancel()


async def _reply_to(request: Request, work: Awaitable[Data]) -> bytes:
    try:
        reply = Reply(data=await work)
    except Exception as error:
        # A ledger's fault names paths and servers, which are the owner's business.
        if isinstance(error, WakefulError) and not isinstance(error, LedgerFault):
            reply = Reply(refusal=Problem(code=error.code, message=error.message))
        else:
            log.exception("A device's %r failed", request.call)
            reply = Reply(refusal=_FAILED)
    said = reply.model_dump_json().encode()
    return (
        said if len(said) <= LARGEST_REPLY else Reply(refusal=_TOO_LARGE).model_dump_json().encode()
    )

"""Streams over sockets. Nothing is read until the last chunk is sent on, which slows a sender."""

import asyncio
import socket
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

CHUNK = 64 * 1024
BROKEN = (
    *(OSError, h11.ProtocolError),
    *(anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError),
)
"""What a peer can cause by hanging up or by talking nonsense."""
_LINGER_SECONDS = 2
_A = TypeVar("_A")
_B = TypeVar("_B")


class Wire(ByteStream):
    """A socket that can put back what was read. A cancelled `receive` loses nothing."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        with suppress(OSError):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket, self._unread = connected, b""
        self._sending = asyncio.Lock()  # TLS may have to write while it reads.

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def is_quiet(self) -> bool:
        """Whether the other side has neither said anything nor hung up."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    async def receive(self, max_bytes: int = CHUNK) -> bytes:
        await asyncio.sleep(0)  # A fast download must not keep the loop to itself.
        while not self._unread:
            try:
                self._unread = self._socket.recv(CHUNK)
            except BlockingIOError:
                await anyio.wait_readable(self._socket)
                continue
            if not self._unread:
                raise anyio.EndOfStream
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return data

    async def send(self, item: bytes) -> None:
        async with self._sending:
            left = memoryview(item)
            while left:
                try:
                    left = left[self._socket.send(left) :]
                except BlockingIOError:
                    await anyio.wait_writable(self._socket)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()


async def start_tls(stream: ByteStream, context: ssl.SSLContext, name: str | None) -> TLSStream:
    """As the client of `name`, or with none as the server."""
    return await TLSStream.wrap(
        stream, hostname=name, ssl_context=context, standard_compatible=False
    )


async def read(stream: ByteStream, most: int = CHUNK) -> bytes:
    """Empty at the end."""
    try:
        return await stream.receive(most)
    except anyio.EndOfStream:
        return b""


async def copy(source: ByteStream, sink: ByteStream) -> None:
    while data := await read(source):
        await sink.send(data)
    if isinstance(sink, TLSStream):
        raise anyio.EndOfStream  # It cannot be half closed, so both ways end.
    await sink.send_eof()


async def splice(one: ByteStream, other: ByteStream) -> None:
    await together(copy(one, other), copy(other, one))


async def together(*steps: Coroutine[Any, Any, None]) -> None:
    """Run the steps until all have ended or one has failed."""
    try:
        async with asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(step)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def race(
    one: Coroutine[Any, Any, _A], other: Coroutine[Any, Any, _B]
) -> tuple[asyncio.Task[_A], asyncio.Task[_B]]:
    """Run both until one ends. The other is cancelled, unless it ended just then."""
    tasks = asyncio.create_task(one), asyncio.create_task(other)
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(*tasks)
    return tasks


async def stop(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def hang_up(stream: ByteStream) -> None:
    """Drain before closing, since unread data would reset the connection and lose our reply."""
    with suppress(*BROKEN):
        async with asyncio.timeout(_LINGER_SECONDS):
            if isinstance(stream, TLSStream):
                await stream.unwrap()
            else:
                await stream.send_eof()
                while await read(stream):
                    pass

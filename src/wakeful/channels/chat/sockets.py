"""The WebSocket on which a service pushes what is said."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, WebSocketException

from wakeful.channels.chat.http import Api
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.channels.protocol import CONNECT_LIMIT, WAIT, judge_no_connection
from wakeful.channels.sending import trusted_authorities
from wakeful.config.masking import Masker
from wakeful.sandbox.network.owners_proxy import owners_proxy

PING_EVERY = PONG_LIMIT = 15.0
_SHORTEST_STAY = 5.0

Take = Callable[[ClientConnection, str | bytes], Awaitable[bool]]
"""Is given a frame and the connection that it came on. Gives whether it asks for a new one."""


async def open_socket(url: str, server: str, api: Api, reason_header: str = "") -> ClientConnection:
    """`url` is what `server` gave. It holds a ticket, so no error may repeat it."""
    parts = urlsplit(url)
    is_secure = parts.scheme == "wss"
    if server.startswith("https:") and not is_secure:
        raise cannot_listen("The server offered a connection without TLS. Check server=.")
    # The library's own choice ignores ALL_PROXY, and would differ from that for the requests.
    proxy = owners_proxy("https" if is_secure else "http", parts.netloc)
    trust: dict[str, Any] = {"ssl": trusted_authorities()} if is_secure else {}
    if proxy and proxy.startswith("https:"):
        trust["proxy_ssl"] = trusted_authorities()

    def quote(words: object) -> str:
        return api.quote(Masker([url, parts.query])(str(words) or type(words).__name__))

    try:
        return await connect(
            url,
            proxy=proxy,
            open_timeout=CONNECT_LIMIT,
            close_timeout=1,
            ping_interval=None,  # The listener pings, since the inbox is told of each answer.
            max_size=2**23,
            max_queue=1024,  # What has been read outlives a connection that breaks.
            **trust,
        )
    except InvalidProxy as error:  # Its own text has the proxy's password.
        why = f"The proxy's address is not valid: {quote(error.msg)}. Correct it for the host."
    except InvalidStatus as error:
        words = quote(error.response.headers.get(reason_header, error))
        why = f"The socket was refused: {words}. If this lasts, stop the app's other programs."
    except (OSError, ImportError, WebSocketException) as error:  # SOCKS needs a package.
        why = judge_no_connection(error, quote(error)).detail
    raise cannot_listen(why)


async def answer(connection: ClientConnection, message: object) -> None:
    with suppress(ConnectionClosed):  # Its reader reports that, after what came before it.
        await connection.send(json.dumps(message))


class Socket:
    """One connection after another, for a service that replaces them from time to time."""

    def __init__(
        self, service: str, open: Callable[[], Awaitable[ClientConnection]], inbox: Inbox
    ) -> None:
        self._service, self._open, self._inbox = service, open, inbox

    async def __aenter__(self) -> Self:
        self._connection = await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def follow(self, take: Take) -> None:
        moved_at = -_SHORTEST_STAY
        while True:
            await self._hear(take)
            if time.monotonic() - moved_at < _SHORTEST_STAY:
                raise cannot_listen(f"{self._service} keeps ending the connection. {WAIT}")
            # The new one comes first, so that there is always one to push to.
            old, self._connection = self._connection, await self._open()
            moved_at = time.monotonic()
            await old.close()
            with suppress(ConnectionClosed):
                async for frame in old:
                    await take(old, frame)

    async def _hear(self, take: Take) -> None:
        """Returns when the service asks for a new connection."""
        clock = asyncio.get_running_loop().time
        ping_at = clock() + PING_EVERY
        while True:
            try:
                async with asyncio.timeout_at(ping_at):
                    frame = await self._connection.recv()
            except TimeoutError:
                await self._ping()
                ping_at = clock() + PING_EVERY
            except ConnectionClosed:
                raise cannot_listen(f"The connection to {self._service} was lost. {WAIT}") from None
            else:
                if await take(self._connection, frame):
                    return

    async def _ping(self) -> None:
        try:
            async with asyncio.timeout(PONG_LIMIT):
                await (await self._connection.ping())
        except TimeoutError:
            raise cannot_listen(f"{self._service} has stopped answering. {WAIT}") from None
        except ConnectionClosed:
            return  # `recv` says so, after giving whatever came before that.
        await self._inbox.store()

"""One session on Discord's gateway.

discord.py sends the heartbeats and resumes. It would also resume or identify for ever, and at once,
so this watches what it receives and ends a session that does not work.
"""

import asyncio
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from wakeful.channels.chat.discord.rest import API, BAD_TOKEN, Json, Rest
from wakeful.channels.chat.discord.url import Address
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.channels.protocol import TIME_LIMIT, WAIT, judge_no_connection
from wakeful.channels.sending import trusted_authorities
from wakeful.sandbox.network.owners_proxy import owners_proxy

ALIVE = "ALIVE"
"""Our own event, for a heartbeat that was answered within a session."""
PATIENCE = 10.0
"""The seconds that the answer to a heartbeat may take."""
NO_CONTENT = (
    "Discord hides what is written in a server's channel unless it mentions the bot. "
    "Switch on Message Content Intent on the Bot page of Discord's Developer Portal."
)

_EVENT, _INVALID_SESSION, _HELLO, _HEARTBEAT_ACK = 0, 9, 10, 11
_MOST_DROPS, _DROPS_COUNT_FOR = 3, 300
_SESSIONS_SPARED = 20
_CLOSING_TAKES = 0.5

logging.getLogger("discord").setLevel(logging.ERROR)  # It warns of voice calls, and logs messages.


class Gateway:
    def __init__(self, rest: Rest, address: Address, take: Callable[[str, Json], None]) -> None:
        """`take` is given each event's name and data, in order."""
        self._rest, self._address, self._take = rest, address, take
        self._frames: asyncio.Queue[Json | None] = asyncio.Queue()
        """What was received, and None for each lost connection."""

    async def connect(self, *, with_content: bool) -> None:
        # discord.py has no options for these. The process serves one bot.
        DiscordWebSocket.DEFAULT_GATEWAY = URL(await self._find())
        Route.BASE = self._address.server + API
        connector = aiohttp.TCPConnector(ssl=trusted_authorities())
        client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=with_content),
            connector=connector,
            proxy=owners_proxy(*urlsplit(self._address.server)[:2]),
            enable_debug_events=True,
            max_messages=None,
        )
        client.event(self.on_socket_raw_receive)
        client.event(self.on_disconnect)
        try:
            with self._explaining():
                await client.start(self._address.token, reconnect=False)
        finally:
            closing = asyncio.create_task(client.close())
            await asyncio.wait([closing], timeout=_CLOSING_TAKES)
            await connector.close()  # A deaf server never answers the goodbye.
            await closing
        raise cannot_listen(f"Discord closed the connection. {WAIT}")

    async def watch(self) -> None:
        drops: deque[float] = deque(maxlen=_MOST_DROPS + 1)
        silence, in_session = TIME_LIMIT, False
        while True:
            try:
                async with asyncio.timeout(silence):
                    frame = await self._frames.get()
            except TimeoutError:
                raise cannot_listen(f"Discord's gateway stopped answering. {WAIT}") from None
            if frame is None:
                silence, in_session = TIME_LIMIT, False
                drops.append(time.monotonic())
                if len(drops) > _MOST_DROPS and drops[-1] - drops[0] < _DROPS_COUNT_FOR:
                    raise cannot_listen(f"Discord's gateway keeps dropping the session. {WAIT}")
            elif frame["op"] == _HELLO:
                silence = frame["d"]["heartbeat_interval"] / 1000 + PATIENCE
            elif frame["op"] == _INVALID_SESSION and not frame["d"]:
                raise cannot_listen(f"Discord ended the session. {WAIT}")
            elif frame["op"] == _HEARTBEAT_ACK and in_session:
                self._take(ALIVE, {})
            elif frame["op"] == _EVENT:
                in_session = in_session or frame["t"] in ("READY", "RESUMED")
                self._take(frame["t"], frame["d"])

    async def on_socket_raw_receive(self, frame: str) -> None:
        self._frames.put_nowait(json.loads(frame))

    async def on_disconnect(self) -> None:
        self._frames.put_nowait(None)

    async def _find(self) -> str:
        gateway = await self._rest.need("/gateway/bot")
        limit = gateway["session_start_limit"]
        if limit["remaining"] <= _SESSIONS_SPARED:
            raise cannot_listen(
                "The bot has nearly used up today's connections, and Discord would then reset its "
                "token, so Wakeful waits. Look for another program that uses the token.",
                wait=limit["reset_after"] / 1000,
            )
        return str(gateway["url"])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except discord.LoginFailure:
            raise cannot_listen(BAD_TOKEN, lasting=True) from None
        except discord.ConnectionClosed as closed:
            if closed.code == 4004:
                raise cannot_listen(BAD_TOKEN, lasting=True) from None
            if closed.code == 4014:  # It was switched off just now. The next session does without.
                raise cannot_listen(NO_CONTENT) from None
            why = f"Discord closed the connection with code {closed.code}."
            if closed.code == 4011:
                fix = "The bot is in too many servers for one connection. Give Wakeful its own."
                raise cannot_listen(f"{why} {fix}", lasting=True) from None
            if closed.code in (4010, 4012, 4013):
                raise cannot_listen(f"{why} Upgrade discord.py.", lasting=True) from None
            raise cannot_listen(f"{why} {WAIT}") from None
        except (OSError, aiohttp.ClientError, discord.HTTPException) as error:
            words = self._rest.api.quote(str(error))
            raise cannot_listen(judge_no_connection(error, words).detail) from None

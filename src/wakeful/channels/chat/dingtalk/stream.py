"""Stream mode: a WebSocket on which DingTalk pushes each message, once."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from wakeful import __version__
from wakeful.channels.chat.dingtalk.events import read_message
from wakeful.channels.chat.dingtalk.robot import OVER_QUOTA, body_of, judge_error
from wakeful.channels.chat.dingtalk.url import App
from wakeful.channels.chat.http import Api
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.channels.protocol import CONNECT_LIMIT, judge_no_connection
from wakeful.channels.sending import trusted_authorities
from wakeful.config.masking import Masker

log = logging.getLogger(__name__)

_MESSAGES = "/v1.0/im/bot/messages/get"
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
_SHORTEST_STAY = 5.0
_WITHHELD = "20001"  # Past the quota, a message comes with this code and no text.


@dataclass
class Stream:
    app: App
    api: Api
    homes: Sequence[str]
    inbox: Inbox
    patience: float
    """The seconds of silence before a ping, and the seconds that its answer may take."""
    _has_warned: bool = False

    async def listen(self) -> None:
        connection, moved_at = await self._connect(), -_SHORTEST_STAY
        try:
            while True:
                await self._hear(connection)
                if time.monotonic() - moved_at < _SHORTEST_STAY:
                    raise cannot_listen("DingTalk keeps ending the connection.")
                # What is said with no connection open is lost, so the new one comes first.
                old, connection = connection, await self._connect()
                moved_at = time.monotonic()
                await old.close()
                with suppress(ConnectionClosed):
                    async for frame in old:
                        await self._take(old, frame)
        except ConnectionClosed:
            raise cannot_listen("The connection to DingTalk was lost.") from None
        finally:
            await connection.close()

    async def _connect(self) -> ClientConnection:
        endpoint, ticket = await self._get_ticket()
        is_secure = endpoint.startswith("wss:")
        if self.app.is_secure and not is_secure:
            raise cannot_listen("DingTalk offered a connection without TLS.")
        try:
            return await connect(
                f"{endpoint}?ticket={ticket}",
                ssl=trusted_authorities() if is_secure else None,
                open_timeout=CONNECT_LIMIT,
                close_timeout=1,
                ping_interval=None,  # `_hear` pings, since the inbox is told of each answer.
                max_size=2**23,
                max_queue=1024,  # What has been read outlives a connection that breaks.
            )
        except (OSError, ImportError, WebSocketException) as error:  # SOCKS needs a package.
            words = self.api.quote(Masker([ticket])(str(error) or type(error).__name__))
            raise cannot_listen(judge_no_connection(error, words).detail) from None

    async def _get_ticket(self) -> tuple[str, str]:
        """A ticket opens one connection, within 90 seconds."""
        asked = {
            "clientId": self.app.client_id,
            "clientSecret": self.app.secret,
            "subscriptions": [{"type": "CALLBACK", "topic": _MESSAGES}],
            "ua": f"wakeful-sdk-python/{__version__}",
        }
        response = await self.api.request("POST", "/v1.0/gateway/connections/open", json=asked)
        match body_of(response):
            case {"endpoint": str(endpoint), "ticket": str(ticket)}:
                return endpoint, quote(ticket, safe="")
            case {"code": _} if response.is_client_error:
                why = judge_error(self.api, response)
                lasting = why.verdict == "refused"
                raise cannot_listen(why.detail, lasting=lasting, wait=why.retry_after)
        raise cannot_listen(
            f"DingTalk gave no ticket to connect with (HTTP {response.status_code})."
        )

    async def _hear(self, connection: ClientConnection) -> None:
        """Returns when DingTalk asks for a new connection, as it does from time to time."""
        await self.inbox.store()
        while True:
            try:
                frame = await asyncio.wait_for(connection.recv(), self.patience)
            except TimeoutError:
                await self._ping(connection)
                continue
            if await self._take(connection, frame) == "disconnect":
                return

    async def _ping(self, connection: ClientConnection) -> None:
        try:
            # If it has closed, `recv` says so, after giving whatever came before that.
            with suppress(ConnectionClosed):
                async with asyncio.timeout(self.patience):
                    await (await connection.ping())
                await self.inbox.store()
        except TimeoutError:
            raise cannot_listen("DingTalk has stopped answering on its connection.") from None

    async def _take(self, connection: ClientConnection, frame: str | bytes) -> str | None:
        """Store and answer one frame. Gives its topic."""
        try:
            pushed = json.loads(frame)
            topic, frame_id = str(pushed["headers"]["topic"]), pushed["headers"].get("messageId")
            message = json.loads(pushed["data"]) if topic == _MESSAGES else {}
            is_withheld = str(message.get("errorCode")) == _WITHHELD
            heard = read_message(message, self.homes) if message and not is_withheld else None
        except _UNREADABLE as error:  # Ending the connection would lose the messages after it.
            log.warning("A frame from DingTalk could not be read (%s).", type(error).__name__)
            return None
        await self.inbox.store([heard] if heard else [])
        if message and is_withheld != self._has_warned:
            self._has_warned = is_withheld
            await self.inbox.warn(
                f"DingTalk withholds messages. {OVER_QUOTA}" if is_withheld else None
            )
        if topic != "disconnect":
            is_known = topic in (_MESSAGES, "ping")
            answer = {
                "code": 200 if is_known else 404,
                "message": "OK" if is_known else "No such topic",
                "headers": {"messageId": frame_id, "contentType": "application/json"},
                "data": pushed.get("data") if topic == "ping" else '{"response": null}',
            }
            with suppress(ConnectionClosed):  # More frames may be waiting, and none comes twice.
                await connection.send(json.dumps(answer))
        return topic

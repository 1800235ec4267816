"""Stream mode: a WebSocket on which DingTalk pushes each message, once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection

from wakeful import __version__
from wakeful.channels.chat.dingtalk.events import read_message
from wakeful.channels.chat.dingtalk.robot import OVER_QUOTA, body_of, judge_error
from wakeful.channels.chat.dingtalk.url import App
from wakeful.channels.chat.http import Api
from wakeful.channels.chat.listening import unless_unreadable
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.channels.chat.sockets import Socket, answer, open_socket

_MESSAGES = "/v1.0/im/bot/messages/get"
_WITHHELD = "20001"  # Past the quota, a message comes with this code and no text.


@dataclass
class Stream:
    app: App
    api: Api
    homes: Sequence[str]
    inbox: Inbox
    _has_warned: bool = False

    async def listen(self) -> None:
        async with Socket("DingTalk", self._connect, self.inbox) as socket:
            await self.inbox.store()
            await socket.follow(self._take)

    async def _connect(self) -> ClientConnection:
        endpoint, ticket = await self._get_ticket()
        return await open_socket(f"{endpoint}?ticket={ticket}", self.app.server, self.api)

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

    async def _take(self, connection: ClientConnection, frame: str | bytes) -> bool:
        """Store and answer one frame. Gives whether it asks for a new connection."""
        is_read = False
        with unless_unreadable():
            pushed = json.loads(frame)
            topic, frame_id = str(pushed["headers"]["topic"]), pushed["headers"].get("messageId")
            message = json.loads(pushed["data"]) if topic == _MESSAGES else {}
            is_withheld = str(message.get("errorCode")) == _WITHHELD
            heard = read_message(message, self.homes) if message and not is_withheld else None
            is_read = True
        if not is_read:
            return False
        await self.inbox.store([heard] if heard else [])
        if message and is_withheld != self._has_warned:
            self._has_warned = is_withheld
            await self.inbox.warn(
                f"DingTalk withholds messages. {OVER_QUOTA}" if is_withheld else None
            )
        if topic != "disconnect":
            is_known = topic in (_MESSAGES, "ping")
            receipt = {
                "code": 200 if is_known else 404,
                "message": "OK" if is_known else "No such topic",
                "headers": {"messageId": frame_id, "contentType": "application/json"},
                "data": pushed.get("data") if topic == "ping" else '{"response": null}',
            }
            await answer(connection, receipt)
        return topic == "disconnect"

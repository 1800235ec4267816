"""The long connection: a WebSocket that carries events in the SDK's protobuf frames.

The SDK's own client is not used, since it tells nobody of a pong, and holds up every event while
one handler waits.
"""

import asyncio
import base64
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from lark_channel.ws import const
from lark_channel.ws.enum import FrameType, MessageType
from lark_channel.ws.pb.pbbp2_pb2 import Frame
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from wakeful.channels.chat.feishu.client import Client, Json, code_of
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.channels.chat.sockets import open_socket
from wakeful.channels.protocol import WAIT

_LONGEST_PING_INTERVAL = 30
_MISSED_PINGS = 3
_MOST_UNFINISHED = 20


@dataclass
class Event:
    body: Json
    answer: Callable[[int, Json | None], Awaitable[None]]
    """Takes a status and a callback's result. Feishu gives a message again unless it gets 200."""


class Connection:
    def __init__(self, socket: ClientConnection, service_id: int, ping_interval: float) -> None:
        self._socket, self._service_id, self._ping_interval = socket, service_id, ping_interval
        self._pieces: dict[str, dict[int, bytes]] = {}

    async def keep_pinging(self) -> None:
        """In Feishu's frames: a gateway answers a WebSocket ping even if nothing is behind it."""
        ping = Frame(SeqID=0, LogID=0, service=self._service_id, method=FrameType.CONTROL.value)
        ping.headers.add(key=const.HEADER_TYPE, value=MessageType.PING.value)
        while True:
            await self._write(ping)
            await asyncio.sleep(self._ping_interval)

    async def receive(self) -> Event | None:
        """None for any other frame, such as a pong, which shows that Feishu itself is there."""
        silence = self._ping_interval * _MISSED_PINGS
        try:
            async with asyncio.timeout(silence):
                frame = Frame.FromString(await self._socket.recv(decode=False))
        except TimeoutError:
            raise cannot_listen(f"No ping was answered for {silence:g} s. {WAIT}") from None
        except ConnectionClosed:
            raise cannot_listen(f"The long connection was closed. {WAIT}") from None
        headers = {header.key: header.value for header in frame.headers}
        if frame.method != FrameType.DATA.value or not (payload := self._whole(frame, headers)):
            return None
        came = time.monotonic()

        async def answer(status: int, result: Json | None) -> None:
            data = result and base64.b64encode(json.dumps(result).encode()).decode()
            frame.payload = json.dumps({"code": status} | ({"data": data} if data else {})).encode()
            took = round((time.monotonic() - came) * 1000)
            frame.headers.add(key=const.HEADER_BIZ_RT, value=str(took))
            await self._write(frame)

        return Event(json.loads(payload), answer)

    def _whole(self, frame: Any, headers: dict[str, str]) -> bytes | None:
        """A large event comes in several frames, in any order."""
        id = headers[const.HEADER_MESSAGE_ID]
        pieces = self._pieces.setdefault(id, {})
        pieces[int(headers[const.HEADER_SEQ])] = frame.payload
        if len(pieces) >= int(headers[const.HEADER_SUM]):
            return b"".join(piece for _, piece in sorted(self._pieces.pop(id).items()))
        if len(self._pieces) > _MOST_UNFINISHED:
            del self._pieces[next(iter(self._pieces))]
        return None

    async def _write(self, frame: Any) -> None:
        try:
            await self._socket.send(frame.SerializeToString())
        except ConnectionClosed:
            return  # `receive` reports it.


@asynccontextmanager
async def connected(client: Client) -> AsyncIterator[Connection]:
    endpoint = await _endpoint(client)
    url = endpoint["URL"]
    socket = await open_socket(url, client.app.server, client.api, const.HEADER_HANDSHAKE_MSG)
    async with socket:
        asked = (endpoint.get("ClientConfig") or {}).get("PingInterval") or _LONGEST_PING_INTERVAL
        service_id = int(parse_qs(urlsplit(url).query)[const.SERVICE_ID][0])
        yield Connection(socket, service_id, min(asked, _LONGEST_PING_INTERVAL))


async def _endpoint(client: Client) -> Json:
    login = {"AppID": client.app.id, "AppSecret": client.app.secret}
    response = await client.api.request("POST", const.GEN_ENDPOINT_URI, json=login)
    code = code_of(response)
    if code in (const.SYSTEM_BUSY, const.INTERNAL_ERROR, const.EXCEED_CONN_LIMIT):
        words = client.api.quote(f"code {code}, {response.json().get('msg')}")
        fix = "If this lasts, stop other programs that use this app."
        raise cannot_listen(f"The long connection did not open: {words}. {fix}")
    return dict(client.body_of(response)["data"])

"""Stores and then acknowledges what the socket gives, and checks the socket against history.

Slack gives an event up after three retries, and a socket can answer pings while its events go
elsewhere. So the cursor is the time up to which history has been read, and no event moves it.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress

from websockets.asyncio.client import ClientConnection

from wakeful.channels.chat.listening import together, unless_unreadable
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.channels.chat.slack.history import History
from wakeful.channels.chat.slack.reading import Reader, parent_of
from wakeful.channels.chat.slack.web import Json, Refusal, Web
from wakeful.channels.chat.sockets import Socket, answer, open_socket
from wakeful.domain.chat import Heard
from wakeful.errors import WakefulError

CHECK_EVERY = 300.0
SETTLES_IN = 10.0
"""The seconds within which a message is surely in history, and its event should have come."""
_THREAD_LIMIT = 2.0  # Slack waits three seconds for an acknowledgement.
_NOT_HERE = {"text": "I am not in this chat. Send me the command directly, or invite me."}
_MISSED = (
    "Slack's socket did not give a message that is in its history. Check that the app subscribes "
    "to the message events, and that no other program uses its app token."
)


async def listen(web: Web, homes: Sequence[str], cursor: str | None, inbox: Inbox) -> None:
    me = await web.call("auth.test")
    reader = Reader(me["user_id"], me["bot_id"], me["team_id"])
    await _Listener(web, reader, History(web, homes), inbox).run(cursor)


class _Listener:
    def __init__(self, web: Web, reader: Reader, history: History, inbox: Inbox) -> None:
        self._web, self._reader, self._history, self._inbox = web, reader, history, inbox
        self._events: asyncio.Queue[tuple[ClientConnection, Json]] = asyncio.Queue()
        self._is_caught_up = asyncio.Event()
        self._trouble: str | None = None
        self._given: dict[str, float] = {}
        """The messages since the cursor that the socket has given, with their times."""

    async def run(self, cursor: str | None) -> None:
        since = float(cursor) if cursor else await self._end_of_history()
        # The socket comes first, so that nothing falls between history and it.
        async with Socket("Slack", self._connect, self._inbox) as socket, together() as tasks:
            tasks.create_task(socket.follow(self._take_frame))
            tasks.create_task(self._follow_history(since))
            tasks.create_task(self._take_events())

    async def _connect(self) -> ClientConnection:
        web = self._web
        return await open_socket(await web.socket_url(), str(web.address.server), web.api)

    async def _take_frame(self, connection: ClientConnection, frame: str | bytes) -> bool:
        envelope = None
        with unless_unreadable():
            envelope = json.loads(frame)
        match envelope:
            # Slack replaces a connection every few hours, and warns shortly before.
            case {"type": "disconnect", "reason": "warning" | "refresh_requested"}:
                return True
            case {"type": "disconnect", "reason": "link_disabled"}:
                fix = "Turn on Socket Mode in the Slack app's settings."
                raise cannot_listen(fix, lasting=True)
            case {"type": "disconnect"}:
                why = self._web.api.quote(str(envelope.get("reason")))
                raise cannot_listen(f"Slack closed the socket: {why}.")
            case {"type": "events_api", "envelope_id": _}:
                self._events.put_nowait((connection, envelope))
            case {"type": _, "envelope_id": _}:  # Slack gives these once, so they never wait.
                await self._take(connection, envelope)
        return False

    async def _take_events(self) -> None:
        await self._is_caught_up.wait()  # What was said earlier comes first.
        while True:
            await self._take(*await self._events.get())
            await self._warn()  # It may have been the bot's joining a channel.

    async def _take(self, connection: ClientConnection, envelope: Json) -> None:
        heard, receipt = None, {"envelope_id": envelope["envelope_id"]}
        with unless_unreadable():
            heard = await self._read(envelope["type"], envelope["payload"])
        if heard:
            await self._inbox.store([heard])
        elif envelope["type"] == "slash_commands":
            receipt["payload"] = _NOT_HERE
        await answer(connection, receipt)

    async def _read(self, kind: str, payload: Json) -> Heard | None:
        if kind == "slash_commands":
            room = await self._history.room(payload["channel_id"])
            return self._reader.command(payload, room) if room else None
        if kind == "interactive" and payload["type"] == "block_actions":
            room = await self._history.room(payload["channel"]["id"])
            return self._reader.tap(payload, room) if room else None
        event = payload.get("event", {})
        # An edit that adds a mention comes as an app_mention.
        if event.get("type") not in ("message", "app_mention") or "edited" in event:
            return None
        room = await self._history.room(event["channel"])
        if not (room and self._reader.is_worth_reading(event, room)):
            return None
        thread: list[Json] = []
        if parent := parent_of(event):
            with suppress(Refusal, WakefulError, TimeoutError):  # Its first message will do.
                thread = await asyncio.wait_for(self._history.thread(room, parent), _THREAD_LIMIT)
        heard = self._reader.message(event, room, thread)
        self._given[heard.id] = heard.at.timestamp()
        return heard

    async def _follow_history(self, since: float) -> None:
        since, heard = await self._catch_up(since)
        self._given |= {it.id: it.at.timestamp() for it in heard}
        self._is_caught_up.set()
        while True:
            await asyncio.sleep(CHECK_EVERY)
            since, heard = await self._catch_up(since)
            if any(it.id not in self._given and it.at.timestamp() <= since for it in heard):
                raise cannot_listen(_MISSED)
            self._given = {key: at for key, at in self._given.items() if at > since}

    async def _catch_up(self, since: float) -> tuple[float, list[Heard]]:
        """Gives the new cursor, and what was stored."""
        rooms = await self._history.rooms()
        until = max(since, self._web.now - SETTLES_IN)
        heard: list[Heard] = []
        for room in rooms:
            for message, thread in await self._history.since(room, since):
                with unless_unreadable():
                    if self._reader.is_worth_reading(message, room):
                        heard.append(self._reader.message(message, room, thread))
        heard.sort(key=lambda it: it.at)
        await self._warn()
        await self._inbox.store(heard, f"{until:.6f}")
        return until, heard

    async def _warn(self) -> None:
        was, self._trouble = self._trouble, self._history.trouble()
        if self._trouble != was:
            await self._inbox.warn(self._trouble)

    async def _end_of_history(self) -> float:
        """Slack's clock gives whole seconds, so the newest message may be later than it."""
        rooms, now = await self._history.rooms(), self._web.now
        later = [it for room in rooms for it, _ in await self._history.since(room, now)]
        return max([now, *(float(it["ts"]) for it in later)])

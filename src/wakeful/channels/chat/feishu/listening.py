"""Catches up, then stores each event before it answers it."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from wakeful.channels.chat.feishu.client import Client, Failed
from wakeful.channels.chat.feishu.connection import Connection, Event, connected
from wakeful.channels.chat.feishu.content import Message
from wakeful.channels.chat.feishu.history import Cursor, Mark, said_since
from wakeful.channels.chat.feishu.reading import Reader
from wakeful.channels.chat.feishu.url import is_person
from wakeful.channels.chat.listening import together, unless_unreadable
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.domain.chat import Heard

TOAST_WAIT = 2.0
"""Seconds for a tap's outcome. After three, Feishu tells the person that the tap has failed."""
_FURTHEST_BACK = 24 * 3_600_000
_BEFORE_FIRST_START = 300_000  # A pairing code may be sent a little before anybody listens.

_open_taps: dict[str, tuple[asyncio.Future[str], asyncio.Event]] = {}
"""Each tap's toast, and whether Feishu has it. The `Feishu` that closes one need not listen."""


async def answer_tap(id: str, said: str) -> None:
    """Returns once Feishu has the answer, since that would undo an earlier change of the card."""
    if id in _open_taps:
        toast, answered = _open_taps[id]
        if not toast.done():
            toast.set_result(said)
        await answered.wait()


async def listen(client: Client, homes: Sequence[str], saved: str | None, inbox: Inbox) -> None:
    try:
        bot = (await client.call("GET", "/open-apis/bot/v3/info"))["bot"]
        reader = Reader(client, list(homes), (bot["open_id"], client.app.id))
        now = int((time.time() + client.clock_lead) * 1000)
        cursor = Cursor.model_validate_json(saved) if saved else Cursor(began=now)
        async with connected(client) as connection:  # First, so that nothing falls in between.
            await _Listener(reader, cursor, inbox).run(connection, now)
    except Failed as failed:
        wait = failed.attempt.retry_after
        raise cannot_listen(str(failed), lasting=failed.is_lasting, wait=wait) from None


class _Listener:
    def __init__(self, reader: Reader, cursor: Cursor, inbox: Inbox) -> None:
        self._reader, self._cursor, self._inbox = reader, cursor, inbox
        self._client = reader.client
        self._messages: asyncio.Queue[Event | None] = asyncio.Queue()

    async def run(self, connection: Connection, now: int) -> None:
        async with together() as tasks:
            tasks.create_task(connection.keep_pinging())
            tasks.create_task(self._take_messages(now))
            while True:
                event = await connection.receive()
                match event and event.body.get("header", {}).get("event_type"):
                    case "card.action.trigger" if event:  # It cannot wait in line.
                        tasks.create_task(self._take_tap(event))
                    case _:
                        self._messages.put_nowait(event)

    async def _take_messages(self, now: int) -> None:
        """One at a time and after the history, so that the cursor passes nothing by."""
        await self._catch_up(now)
        while True:
            if not (event := await self._messages.get()):
                await self._inbox.store()
                continue
            try:
                await self._take_message(event)
            except Exception:
                await event.answer(500, None)
                raise
            await event.answer(200, None)

    async def _take_message(self, event: Event) -> None:
        heard = None
        with unless_unreadable():
            if event.body["header"]["event_type"] == "im.message.receive_v1":
                message = Message.of_event(event.body["event"])
                is_private = event.body["event"]["message"]["chat_type"] == "p2p"
                # Feishu repeats for hours what nobody answered before this channel was made.
                if message.created >= self._cursor.began - _BEFORE_FIRST_START:
                    heard = await self._read(message, is_private)
        await (self._store([heard]) if heard else self._inbox.store())

    async def _take_tap(self, event: Event) -> None:
        heard = None
        with unless_unreadable():
            mark = self._cursor.chats.get(event.body["event"]["context"]["open_chat_id"])
            is_private = bool(mark and mark.is_private)
            heard = self._reader.tap(
                event.body["header"], event.body["event"], is_private=is_private
            )
        if not heard:
            return await event.answer(200, None)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + TOAST_WAIT
        toast, answered = _open_taps[heard.id] = loop.create_future(), asyncio.Event()
        try:
            await self._inbox.store([heard])
        except Exception:
            await event.answer(500, None)
            raise
        else:
            await asyncio.wait([toast], timeout=max(0, deadline - loop.time()))
            said = toast.result() if toast.done() else ""
            await event.answer(200, {"toast": {"type": "info", "content": said}} if said else None)
        finally:
            _open_taps.pop(heard.id, None)
            answered.set()

    async def _catch_up(self, now: int) -> None:
        self._cursor.keep_to(self._reader.homes)
        known = dict(self._cursor.chats)
        for home in self._reader.homes:
            if home not in known and not is_person(home):
                self._cursor.chats[home] = Mark(since=now, is_private=await self._is_private(home))
        for chat, mark in known.items():
            try:
                items = await said_since(self._client, chat, max(mark.since, now - _FURTHEST_BACK))
            except Failed as failed:
                if not failed.is_lasting:
                    raise
                if {chat, mark.person} & set(self._reader.homes):
                    await self._inbox.warn(f"The chat's history cannot be caught up. {failed}")
                continue
            missed = []
            for item in items:
                with unless_unreadable():
                    if not item.get("deleted"):
                        missed.append(await self._read(Message.of_item(item), mark.is_private))
            await self._store([heard for heard in missed if heard])
        await self._store([])

    async def _is_private(self, chat: str) -> bool:
        """Without the scope to ask, it counts as a group until a message shows otherwise."""
        with suppress(Failed):
            about = await self._client.call("GET", f"/open-apis/im/v1/chats/{chat}")
            return bool(about["data"].get("chat_mode") == "p2p")
        return False

    async def _read(self, message: Message, is_private: bool) -> Heard | None:
        if heard := await self._reader.message(message, is_private=is_private):
            self._cursor.advance(message, is_private=is_private)
        return heard

    async def _store(self, heard: list[Heard]) -> None:
        self._cursor.keep_to(self._reader.homes)
        await self._inbox.store(heard, self._cursor.model_dump_json())

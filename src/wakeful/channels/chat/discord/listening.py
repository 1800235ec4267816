"""Stores what the bot missed, and then what comes.

It connects first and reads history second, while new messages wait in line. So nothing falls
between the two, and a chat's cursor never passes a message that is not stored.
"""

import asyncio
import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from wakeful.channels.chat.discord.gateway import ALIVE, NO_CONTENT, Gateway
from wakeful.channels.chat.discord.reading import PRIVATE, THREADS, Reader
from wakeful.channels.chat.discord.rest import Json, Rest
from wakeful.channels.chat.discord.url import Address
from wakeful.channels.chat.listening import together, unless_unreadable
from wakeful.channels.chat.protocol import Inbox, cannot_listen
from wakeful.channels.protocol import Attempt
from wakeful.domain.chat import Heard
from wakeful.errors import WakefulError

MOST_CHATS = 50
"""Besides the homes. Anybody in a server can open a private chat with the bot."""

_PAGE = 100
_WEEK = (7 * 24 * 3600 * 1000) << 22  # An id begins with its time, in milliseconds.
_MAY_READ_CONTENT = 1 << 18 | 1 << 19
_TAP, _TAKEN = 3, 6


class Listener:
    def __init__(
        self, rest: Rest, address: Address, homes: Sequence[str], cursor: str | None, inbox: Inbox
    ) -> None:
        self._rest, self._homes, self._inbox = rest, homes, inbox
        self._gateway = Gateway(rest, address, self._take)
        self._reader = Reader(rest, address.bot, homes)
        self._marks: dict[str, int] = json.loads(cursor or "{}")
        """The last message that was read in each channel. The latest to speak is last."""
        self._home_channels: dict[str, Json] = {}
        self._line: asyncio.Queue[tuple[str, Json]] = asyncio.Queue()
        self._read_in_history: deque[str] = deque(maxlen=10 * _PAGE)
        self._troubles: list[str] = []

    async def run(self) -> None:
        app = await self._rest.need("/applications/@me")
        with_content = bool(app.get("flags", 0) & _MAY_READ_CONTENT)
        if app.get("interactions_endpoint_url"):
            self._troubles.append(
                "Discord sends taps on buttons elsewhere. "
                "Clear the Interactions Endpoint URL in Discord's Developer Portal."
            )
        async with together() as self._tasks:
            self._tasks.create_task(self._gateway.connect(with_content=with_content))
            self._tasks.create_task(self._gateway.watch())
            self._tasks.create_task(self._work_through_line(with_content))

    def _take(self, name: str, data: Json) -> None:
        if name == "INTERACTION_CREATE" and data["type"] == _TAP:
            self._tasks.create_task(self._take_tap(data))  # It has 3 seconds, so it cannot wait.
        elif name in ("READY", "MESSAGE_CREATE", ALIVE):
            self._line.put_nowait((name, data))

    async def _take_tap(self, interaction: Json) -> None:
        await self._inbox.store([self._reader.tap(interaction)])
        path = f"/interactions/{interaction['id']}/{interaction['token']}/callback"
        with suppress(WakefulError):  # It only ends the spinner. The tap counts without it.
            await self._rest.api.request("POST", path, json={"type": _TAKEN})

    async def _work_through_line(self, with_content: bool) -> None:
        while True:
            name, data = await self._line.get()
            if name == "READY":
                await self._find_homes()
                await self._warn(with_content)
                await self._catch_up()
            elif name == ALIVE:
                await self._inbox.store()
            elif data["id"] in self._read_in_history:
                await self._store([], data["channel_id"], int(data["id"]))
            else:
                channel = await self._rest.recall(f"/channels/{data['channel_id']}")
                if channel and (heard := await self._read([data], channel)):
                    await self._store(heard, channel["id"], int(data["id"]))

    async def _catch_up(self) -> None:
        chats: dict[str, Json] = {}
        for home in self._home_channels.values():
            threads = await self._threads_of(home)
            chats |= {thread["id"]: thread for thread in threads}
            self._marks.setdefault(home["id"], max(map(_latest, [home, *threads])))
        for known in [it for it in self._marks if it not in chats | self._home_channels]:
            chat = await self._rest.ask("GET", f"/channels/{known}")
            if chat and (chat["type"] == PRIVATE or chat.get("parent_id") in self._home_channels):
                chats[known] = chat
            else:
                del self._marks[known]
        # A new thread is read from its home's mark, so that must be the last to move.
        for chat in [*chats.values(), *self._home_channels.values()]:
            await self._read_history(chat)
        await self._inbox.store((), self._cursor())

    async def _find_homes(self) -> None:
        """One that is closed to the bot does not stop the others from being heard."""
        for home in self._homes:
            found = await self._rest.channel_of(home)
            if isinstance(found, Attempt) and found.verdict == "not_sent":
                raise cannot_listen(found.detail, wait=found.retry_after)
            if isinstance(found, str) and (it := await self._rest.ask("GET", f"/channels/{found}")):
                self._home_channels[found] = it
            else:
                self._troubles.append(f"The bot cannot see {home}. Check the id, and invite it.")

    async def _warn(self, with_content: bool) -> None:
        if not with_content and any("guild_id" in it for it in self._home_channels.values()):
            self._troubles.append(NO_CONTENT)
        if self._troubles:
            await self._inbox.warn(f"{' '.join(self._troubles)} Then restart the host.")

    async def _threads_of(self, home: Json) -> list[Json]:
        if not _has_threads(home):
            return []
        active = await self._rest.ask("GET", f"/guilds/{home['guild_id']}/threads/active")
        archived = await self._rest.ask("GET", f"/channels/{home['id']}/threads/archived/public")
        threads = (it for found in (active, archived) if found for it in found["threads"])
        return [it for it in threads if it["parent_id"] == home["id"]]

    async def _read_history(self, chat: Json) -> None:
        mark = self._marks.get(chat["id"]) or self._marks.get(chat.get("parent_id", ""))
        if mark is None or (chat["type"] in THREADS and mark >= _latest(chat)):
            return
        after = max(mark, _latest(chat) - _WEEK)
        while True:
            wanted = {"after": after, "limit": _PAGE}
            page = await self._rest.ask("GET", f"/channels/{chat['id']}/messages", params=wanted)
            if not page:
                return
            page.sort(key=lambda message: int(message["id"]))
            after = int(page[-1]["id"])
            # Since the chats were listed, a thread may have begun whose messages are still in line.
            last = min(after, _latest(chat)) if _has_threads(chat) else after
            await self._store(await self._read(page, chat), chat["id"], last)
            self._read_in_history += (message["id"] for message in page)
            if len(page) < _PAGE:
                return

    async def _read(self, messages: list[Json], channel: Json) -> list[Heard]:
        heard = []
        for message in messages:
            with unless_unreadable():
                heard.append(await self._reader.message(message, channel))
        return list(filter(None, heard))

    async def _store(self, heard: list[Heard], channel: str, last: int) -> None:
        self._marks[channel] = max(last, self._marks.pop(channel, 0))
        await self._inbox.store(heard, self._cursor())

    def _cursor(self) -> str:
        others = [it for it in self._marks if it not in self._home_channels]
        forgotten = others[:-MOST_CHATS]
        return json.dumps({it: mark for it, mark in self._marks.items() if it not in forgotten})


def _latest(channel: Json) -> int:
    return int(channel.get("last_message_id") or channel["id"])


def _has_threads(channel: Json) -> bool:
    return "guild_id" in channel and channel["type"] not in THREADS

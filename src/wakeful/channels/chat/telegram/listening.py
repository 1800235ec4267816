"""The long poll. Telegram keeps an update for a day, or until a poll asks for a later one."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence

from wakeful.channels.chat.protocol import Inbox
from wakeful.channels.chat.telegram.bot_api import BotApi, Json
from wakeful.channels.chat.telegram.joining import joined, may_go_on
from wakeful.channels.chat.telegram.reading import Reader
from wakeful.domain.chat import COMMANDS, Heard

log = logging.getLogger(__name__)

POLL = 25
"""Seconds for which Telegram holds a poll."""
_SHORTEST_POLL = 0.25
_OFFSET_LASTS = 3600
_PAUSE, _MOST_PAUSES = 0.6, 5
"""The seconds for which the rest of a forward or a paste is waited for, and how often."""
_UPDATES = ["message", "callback_query", "my_chat_member"]


class Listener:
    """Its cursor has no offset, since Telegram knows what it still owes.

    After a week of silence, update ids start again anywhere, and an old offset could drop them.
    """

    def __init__(self, api: BotApi, bot: str, homes: Sequence[str], cursor: str | None) -> None:
        self._api, kept = api, json.loads(cursor or "{}")
        self._reader = Reader(bot, homes, former_ids=kept.get("former_ids", {}))
        self._stored: list[str] = kept.get("stored", [])
        """The last batch's ids. Given again, it could be joined otherwise, under another id."""
        self._has_privacy = True
        self._is_admin: dict[int, bool] = {}
        self._offset: int | None = None
        self._offset_at = 0.0

    async def run(self, inbox: Inbox) -> None:
        await self._ask_name()
        await self._poll(inbox, 0)
        # Not before a poll has worked, since the bot might be another program's.
        menu = [{"command": name, "description": words} for name, words in COMMANDS.items()]
        await self._api.ask("setMyCommands", commands=menu)
        while True:
            began = time.monotonic()
            if not await self._poll(inbox, POLL):  # Some servers do not hold a poll.
                await asyncio.sleep(began + _SHORTEST_POLL - time.monotonic())

    async def _poll(self, inbox: Inbox, hold: int) -> bool:
        """Whether anything new came."""
        if time.time() - self._offset_at > _OFFSET_LASTS:
            self._offset = None
        updates = await self._updates(hold)
        batch = [(update, it) for update in updates if (it := await self._read(update))]
        new = [(update, it) for update, it in batch if it.id not in self._stored]
        self._stored = [it.id for _, it in batch] or self._stored
        cursor = {"former_ids": self._reader.former_ids, "stored": self._stored}
        await inbox.store(joined(new), json.dumps(cursor))
        if not updates or self._offset == updates[-1]["update_id"] + 1:
            return False
        self._offset, self._offset_at = updates[-1]["update_id"] + 1, time.time()
        return True

    async def _updates(self, hold: int) -> list[Json]:
        """The same offset confirms nothing, so a crash while more is awaited loses nothing."""
        found: dict[int, Json] = {}
        for pauses in range(_MOST_PAUSES + 1):
            if pauses:
                await asyncio.sleep(_PAUSE)
            given = await self._api.call(
                "getUpdates",
                offset=self._offset,
                timeout=0 if pauses else hold,
                allowed_updates=_UPDATES,
            )
            new = {it["update_id"]: it for it in given or [] if it["update_id"] not in found}
            found |= new
            if not (new and may_go_on(given[-1])):
                break
        return list(found.values())

    async def _read(self, update: Json) -> Heard | None:
        try:
            if query := update.get("callback_query"):
                return self._reader.tap(query)
            if change := update.get("my_chat_member"):
                self._is_admin.pop(change["chat"]["id"], None)
            if message := update.get("message"):
                chat = int(message["chat"]["id"])
                if new := message.get("migrate_to_chat_id"):
                    self._reader.former_ids[str(new)] = str(chat)
                if old := message.get("migrate_from_chat_id"):
                    self._reader.former_ids[str(chat)] = str(old)
                return self._reader.message(message, sees_all=chat < 0 and await self._sees(chat))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            # Telegram would give it again and again, and nothing after it.
            log.warning("A Telegram update could not be read: %s", type(error).__name__)
        return None

    async def _ask_name(self) -> None:
        me = await self._api.ask("getMe")
        self._reader.name = me.get("username", "").lower()
        self._has_privacy = not me.get("can_read_all_group_messages")

    async def _sees(self, group: int) -> bool:
        """Whether the bot gets all of a group's talk, as an admin does even in privacy mode."""
        if not self._reader.name:
            await self._ask_name()
        if self._has_privacy and group not in self._is_admin:
            bot = int(self._reader.bot)
            if member := await self._api.ask("getChatMember", chat_id=group, user_id=bot):
                self._is_admin[group] = member.get("status") == "administrator"
        return not self._has_privacy or self._is_admin.get(group, False)

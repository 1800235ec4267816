"""Which room each channel's URL names, and what is wrong with it."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from wakeful.channels.chat.matrix.homeserver import Homeserver, Refusal
from wakeful.channels.chat.matrix.rooms import Room
from wakeful.errors import WakefulError

_PATIENCE = 5
"""Seconds. An alias or a room may be on another server, whose outage must hold up no other."""
_ASK_AGAIN = 60
_NEW_ROOM = "Make a room without encryption, invite the bot, and give the channel that room."


class Homes:
    def __init__(self, server: Homeserver, homes: Sequence[str]) -> None:
        self._server = server
        self.ids: dict[str, str | None] = dict.fromkeys(homes)
        """Each one's id, if it has been found."""
        self._unanswered: dict[str, float] = {}
        """When to ask again for each alias whose server gave no answer."""

    async def find(self, earlier: Mapping[str, str | None]) -> None:
        """Look up and join those that are missing. An `earlier` id serves through an outage."""
        now = time.monotonic()
        missing = [it for it, id in self.ids.items() if not id]
        due = [it for it in missing if self._unanswered.get(it, now) <= now]
        await asyncio.gather(*(self._find(it, earlier.get(it)) for it in due))

    def of(self, room: str) -> str | None:
        """An alias comes first: a channel that has the room's id is found by that as well."""
        homes = [home for home, id in self.ids.items() if id == room]
        return min(homes, key=lambda home: home == room, default=None)

    def trouble(self, rooms: Mapping[str, Room], me: str) -> str | None:
        return " ".join(filter(None, (self._trouble_of(it, rooms, me) for it in self.ids))) or None

    async def _find(self, home: str, earlier: str | None) -> None:
        self._unanswered.pop(home, None)
        try:
            self.ids[home] = await asyncio.wait_for(self._server.find(home), _PATIENCE)
        except (Refusal, WakefulError, TimeoutError) as error:
            if not (isinstance(error, Refusal) and error.is_final):
                self.ids[home], self._unanswered[home] = earlier, time.monotonic() + _ASK_AGAIN
            return
        with suppress(Refusal, WakefulError, TimeoutError):  # `trouble` says so.
            await asyncio.wait_for(self._server.join(home), _PATIENCE)

    def _trouble_of(self, home: str, rooms: Mapping[str, Room], me: str) -> str | None:
        if not (id := self.ids[home]):
            if home in self._unanswered:
                return f"The server of {home} does not answer. Give the channel the room's id."
            return f"Matrix has no room {home}. Check the channel's URL."
        if not (room := rooms.get(id)):
            return f"The bot is not in {home}. Invite {me} to it."
        if room.is_replaced:
            return f"{home} was upgraded to a new room. Give the channel that room's id."
        if room.is_encrypted:
            return f"{home} is encrypted, so the bot cannot read it. {_NEW_ROOM}"
        if home not in (id, self.of(id)):
            return f"{home} and {self.of(id)} are one room. Spell it alike in both channels."
        return None

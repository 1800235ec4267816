"""Follows /sync, and fills the gaps that it leaves."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from uuid import uuid4

from wakeful.channels.chat.matrix import reading
from wakeful.channels.chat.matrix.homeserver import Homeserver, Json, Refusal, field
from wakeful.channels.chat.matrix.invitations import Invitations
from wakeful.channels.chat.matrix.rooms import (
    ENCRYPTION,
    MEMBER,
    TOLD,
    TOMBSTONE,
    Room,
    events_in,
    last_change,
)
from wakeful.channels.chat.matrix.sending import send
from wakeful.channels.chat.protocol import Inbox, Post
from wakeful.channels.protocol import TIME_LIMIT
from wakeful.domain.chat import Heard, Place
from wakeful.errors import WakefulError

log = logging.getLogger(__name__)

POLL = 25
"""Seconds for which the server holds a request when it has nothing to say."""
TIMELINE, PAGE, MOST_PAGES = 20, 100, 10

_STATE = [MEMBER, ENCRYPTION, TOMBSTONE]
_TYPES = [reading.MESSAGE, "m.room.encrypted", *_STATE]
_CANNOT_READ = (
    "This room is encrypted, so I cannot read what you write here, and what I send is not "
    "encrypted. Make a new room with encryption turned off, and invite me to it."
)
_NEW_ROOM = "Make a room without encryption, invite the bot, and give the channel that room."


class Listener:
    def __init__(self, server: Homeserver, me: str, homes: Sequence[str], inbox: Inbox) -> None:
        self._server, self._me, self._inbox = server, me, inbox
        self._homes: dict[str, str | None] = dict.fromkeys(homes)
        """Each one's id, if it has been found."""
        self._rooms: dict[str, Room] = {}
        self._invitations = Invitations(server, me)
        self._invited_earlier: set[str] = set()
        """Before the bot ever listened, so that what was said there since is old history."""
        self._trouble: str | None = None

    async def run(self, cursor: str | None) -> None:
        with closing(self._invitations):
            await self._find_homes()
            # A cursor gives only changes: not who is in a room, nor the invitations still open.
            now = await self._sync(None)
            self._note(now)
            if cursor is None:
                self._invited_earlier = set(_rooms_in(now, "invite"))
            since = cursor or now["next_batch"]
            await self._inbox.store(cursor=None if cursor else since)
            await self._warn()
            while True:
                try:
                    news = await self._sync(since)
                except Refusal as refusal:
                    if refusal.status != 400 or since != cursor:
                        raise
                    log.warning("Matrix cannot catch up, and goes on from now. %s", refusal)
                    since, cursor = now["next_batch"], None
                    continue
                await self._find_homes()
                self._note(news)
                for id, room_news in _rooms_in(news, "join").items():
                    await self._hear(self._rooms[id], room_news, since)
                since = news["next_batch"]
                await self._inbox.store(cursor=since)
                await self._warn()

    async def _sync(self, since: str | None) -> Json:
        # Synapse would answer the same first request with what it said up to two minutes ago.
        nothing = {"not_types": ["*"] if since else ["*", uuid4().hex]}
        room = {
            "timeline": {"types": _TYPES, "limit": TIMELINE if since else 1},
            "state": {"types": _STATE, "lazy_load_members": True},
            "account_data": {"types": [TOLD]},
            "ephemeral": nothing,
        }
        wanted = {"room": room, "presence": nothing, "account_data": nothing}
        params = {"filter": json.dumps(wanted, separators=(",", ":"))}
        if since:
            params |= {"since": since, "timeout": str(POLL * 1000)}
        return await self._server.call("GET", "sync", params=params, timeout=POLL + TIME_LIMIT)

    async def _find_homes(self) -> None:
        """Any passing fault is raised: to go on without a home would skip what was said in it."""
        for home in [home for home, id in self._homes.items() if not id]:
            try:
                self._homes[home] = await self._server.find(home)
            except Refusal as refusal:
                if not refusal.is_final:
                    raise
                continue
            with suppress(Refusal, WakefulError):  # `_warn` says so.
                await self._server.join(home)

    def _home_of(self, room: str) -> str | None:
        return next((home for home, id in self._homes.items() if id == room), None)

    def _note(self, news: Json) -> None:
        for id in _rooms_in(news, "leave"):
            self._rooms.pop(id, None)
        for id, room_news in _rooms_in(news, "join").items():
            self._rooms.setdefault(id, Room(id)).update(room_news)
        for id, invitation in _rooms_in(news, "invite").items():
            self._invitations.consider(id, invitation, is_home=bool(self._home_of(id)))

    async def _hear(self, room: Room, news: Json, since: str) -> None:
        home = self._home_of(room.id)
        if not (home or room.is_private):
            return
        heard = []
        for event in await self._new_events(room, news, since):
            is_private = room.is_private_with(event["sender"])
            if reading.is_said(event, self._me) and (home or is_private):
                said = await self._read(event, room)
                said.home, said.is_private = home, is_private
                said.is_addressed |= is_private
                heard.append(said)
        await self._inbox.store(heard)
        if room.is_encrypted and not room.was_told:
            await self._tell_of_encryption(room)

    async def _new_events(self, room: Room, news: Json, since: str) -> list[Json]:
        """By their order alone: the clocks of servers differ."""
        events, timeline = events_in(news, "timeline"), field(news, "timeline", dict)
        start = timeline.get("prev_batch") if timeline.get("limited") else None
        for _ in range(MOST_PAGES):
            if not start or last_change(events, self._me, "invite") is not None:
                break
            if last_change(events, self._me, "join") is not None:
                # Back to the invitation, which the cursor may be past. That can be on the
                # inviter's server, and a dead one must not hold up the other rooms.
                with suppress(Refusal, WakefulError, TimeoutError):
                    older, _ = await asyncio.wait_for(self._page(room, start, None), 5)
                    events = older + events
                break
            older, start = await self._page(room, start, since)
            events = older + events
        else:
            if start:
                log.warning("Matrix caught up on only the last %d events of a room.", len(events))
        joined, invited = (last_change(events, self._me, it) for it in ("join", "invite"))
        if invited is None or room.id in self._invited_earlier:
            return events[joined:]
        return events[invited:]

    async def _page(self, room: Room, start: str, end: str | None) -> tuple[list[Json], str | None]:
        """The events before `start`, oldest first, and where the next page starts."""
        params = {"dir": "b", "from": start, "limit": PAGE, "filter": json.dumps({"types": _TYPES})}
        page = await self._look(room, "messages", params=params | ({"to": end} if end else {}))
        return page.get("chunk", [])[::-1], page.get("end") if page.get("end") != start else None

    async def _read(self, event: Json, room: Room) -> Heard:
        earlier = [await self._look(room, "event", id) for id in reading.followed(event)]
        said = reading.read(event, room.id, self._me, list(filter(None, earlier)))
        said.sender_name = room.name_of(said.sender)
        return said

    async def _look(self, room: Room, *steps: str, params: Json | None = None) -> Json:
        """Nothing, if it is gone or hidden from the bot."""
        try:
            found = await self._server.call("GET", "rooms", room.id, *steps, params=params)
        except Refusal as refusal:
            if not refusal.is_final:
                raise
            return {}
        await self._inbox.store()
        return found

    async def _tell_of_encryption(self, room: Room) -> None:
        post = Post(key=TOLD, place=Place(chat=room.id))
        attempt = await send(self._server, {"msgtype": "m.notice", "body": _CANNOT_READ}, post)
        if attempt.verdict == "sent":
            room.was_told = True
            with suppress(Refusal):
                steps = ("user", self._me, "rooms", room.id, "account_data", TOLD)
                await self._server.call("PUT", *steps, json={"told": True})

    async def _warn(self) -> None:
        trouble = " ".join(filter(None, map(self._trouble_of, self._homes))) or None
        if trouble != self._trouble:
            self._trouble = trouble
            await self._inbox.warn(trouble)

    def _trouble_of(self, home: str) -> str | None:
        if not (id := self._homes[home]):
            return f"Matrix has no room {home}. Check the channel's URL."
        if not (room := self._rooms.get(id)):
            return f"The bot is not in {home}. Invite {self._me} to it."
        if room.is_replaced:
            return f"{home} was upgraded to a new room. Give the channel that room's id."
        if room.is_encrypted:
            return f"{home} is encrypted, so the bot cannot read it. {_NEW_ROOM}"
        return None


def _rooms_in(news: Json, membership: str) -> dict[str, Json]:
    return dict(field(field(news, "rooms", dict), membership, dict))

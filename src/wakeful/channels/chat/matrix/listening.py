"""Follows /sync, and fills the gaps that it leaves."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from uuid import uuid4

from wakeful.channels.chat.matrix import reading
from wakeful.channels.chat.matrix.homes import Homes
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
_SHORTEST_POLL = 0.25
_HISTORY = 24 * 3600
"""The age in seconds beyond which a message from before the bot ever listened is left alone."""

_STATE = [MEMBER, ENCRYPTION, TOMBSTONE]
_TYPES = [reading.MESSAGE, "m.room.encrypted", *_STATE]
_CANNOT_READ = (
    "This room is encrypted, so I cannot read what you write here, and what I send is not "
    "encrypted. Make a new room with encryption turned off, and invite me to it."
)


class Listener:
    def __init__(self, server: Homeserver, me: str, homes: Sequence[str], inbox: Inbox) -> None:
        self._server, self._me, self._inbox = server, me, inbox
        self._homes = Homes(server, homes)
        self._rooms: dict[str, Room] = {}
        self._invitations = Invitations(server, me)
        self._invited_earlier: set[str] = set()
        """Before the bot ever listened, so that what was said there since may be history."""
        self._trouble: str | None = None

    async def run(self, cursor: str | None) -> None:
        kept = json.loads(cursor or "{}")
        with closing(self._invitations):
            await self._homes.find(kept.get("homes", {}))
            # A cursor gives only changes: not who is in a room, nor the invitations still open.
            now = await self._sync(None, 1 if kept else TIMELINE)
            if kept:
                self._note(now)
                await self._keep(since := kept["since"])
            else:
                self._invited_earlier = set(_rooms_in(now, "invite"))
                since = await self._take(now, None)
            while True:
                began = time.monotonic()
                try:
                    news = await self._sync(since, TIMELINE)
                except Refusal as refusal:
                    if refusal.status != 400 or since != kept.pop("since", None):
                        raise
                    log.warning("Matrix cannot catch up, and goes on from now. %s", refusal)
                    since = now["next_batch"]
                    continue
                await self._homes.find({})
                since = await self._take(news, since)
                if not any(field(news, "rooms", dict).values()):  # A server may not hold a poll.
                    await asyncio.sleep(began + _SHORTEST_POLL - time.monotonic())

    async def _take(self, news: Json, since: str | None) -> str:
        """Gives where the next request starts."""
        self._note(news)
        for id, room_news in _rooms_in(news, "join").items():
            await self._hear(self._rooms[id], room_news, since)
        await self._keep(news["next_batch"])
        return str(news["next_batch"])

    async def _keep(self, since: str) -> None:
        await self._inbox.store(cursor=json.dumps({"since": since, "homes": self._homes.ids}))
        if (trouble := self._homes.trouble(self._rooms, self._me)) != self._trouble:
            self._trouble = trouble
            await self._inbox.warn(trouble)

    async def _sync(self, since: str | None, most: int) -> Json:
        # Synapse would answer the same first request with what it said up to two minutes ago.
        nothing = {"not_types": ["*"] if since else ["*", uuid4().hex]}
        room = {
            "timeline": {"types": _TYPES, "limit": most},
            "state": {"types": _STATE, "lazy_load_members": True},
            "account_data": {"types": [TOLD]},
            "ephemeral": nothing,
        }
        wanted = {"room": room, "presence": nothing, "account_data": nothing}
        params = {"filter": json.dumps(wanted, separators=(",", ":"))}
        if since:
            params |= {"since": since, "timeout": str(POLL * 1000)}
        return await self._server.call("GET", "sync", params=params, timeout=POLL + TIME_LIMIT)

    def _note(self, news: Json) -> None:
        for id in _rooms_in(news, "leave"):
            self._rooms.pop(id, None)
        for id, room_news in _rooms_in(news, "join").items():
            self._rooms.setdefault(id, Room(id)).update(room_news)
        for id, invitation in _rooms_in(news, "invite").items():
            self._invitations.consider(id, invitation, is_home=bool(self._homes.of(id)))

    async def _hear(self, room: Room, news: Json, since: str | None) -> None:
        home = self._homes.of(room.id)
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
        if since and room.is_encrypted and not room.was_told:
            await self._tell_of_encryption(room)

    async def _new_events(self, room: Room, news: Json, since: str | None) -> list[Json]:
        """By their order alone: the clocks of servers differ."""
        events, timeline = events_in(news, "timeline"), field(news, "timeline", dict)
        start = timeline.get("prev_batch") if since and timeline.get("limited") else None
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
        events = events[joined if invited is None else invited :]
        is_from_before = not since or (joined is not None and room.id in self._invited_earlier)
        return _unanswered(events, self._me) if is_from_before else events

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


def _unanswered(events: list[Json], me: str) -> list[Json]:
    """Another program may have had this account, and have dealt with all before its last word."""
    own = [n for n, it in enumerate(events) if it["sender"] == me and "state_key" not in it]
    oldest = (time.time() - _HISTORY) * 1000
    later = events[max(own, default=0) :]
    return [it for it in later if field(it, "origin_server_ts", int) > oldest]


def _rooms_in(news: Json, membership: str) -> dict[str, Json]:
    return dict(field(field(news, "rooms", dict), membership, dict))

"""Accepts invitations beside the listener, so that a slow or dead one holds up no message."""

import asyncio
import logging
import time
from collections import Counter

from wakeful.channels.chat.matrix.homeserver import Homeserver, Json, Refusal, field
from wakeful.channels.chat.matrix.rooms import MEMBER, events_in
from wakeful.errors import WakefulError

log = logging.getLogger(__name__)

MOST_FROM_ONE = 5
"""In an hour. Nobody is known before pairing, so anyone may invite the bot."""
_MOST_OPEN = 50
_WAITS = (5, 30, 120, None)


class Invitations:
    def __init__(self, server: Homeserver, me: str) -> None:
        self._server, self._me = server, me
        self._joining: dict[str, asyncio.Task[None]] = {}
        self._taken: Counter[str] = Counter()
        self._counted_until = 0.0

    def consider(self, room: str, invitation: Json, *, is_home: bool) -> None:
        """One that is passed over stays open, for a channel that names its room later."""
        state = events_in(invitation, "invite_state")
        if room not in self._joining and (is_home or self._may_be_a_chat(state)):
            self._joining[room] = task = asyncio.create_task(self._join(room))
            task.add_done_callback(lambda _: self._joining.pop(room))

    def close(self) -> None:
        for task in self._joining.values():
            task.cancel()

    def _may_be_a_chat(self, state: list[Json]) -> bool:
        inviter = ""
        for event in state:
            kind, content = event.get("type"), field(event, "content", dict)
            if content.get("join_rule") == "public" or content.get("type") == "m.space":
                return False
            if kind == MEMBER and event.get("state_key") == self._me:
                inviter = field(event, "sender", str)
        if time.monotonic() > self._counted_until:
            self._taken, self._counted_until = Counter(), time.monotonic() + 3600
        self._taken[inviter] += 1
        return self._taken[inviter] <= MOST_FROM_ONE and len(self._joining) < _MOST_OPEN

    async def _join(self, room: str) -> None:
        for wait in _WAITS:
            try:
                await self._server.join(room)
                return
            except (Refusal, WakefulError) as error:
                refusal = error if isinstance(error, Refusal) else None
                if wait is None or (refusal and refusal.is_final):
                    log.info("A Matrix invitation could not be accepted. %s", error)
                    return
                await asyncio.sleep(max(wait, (refusal and refusal.attempt.retry_after) or 0))

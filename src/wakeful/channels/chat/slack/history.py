"""Which chats the bot is in, and what was said in them while nobody listened."""

from collections.abc import Sequence

from wakeful.channels.chat.slack.reading import Room
from wakeful.channels.chat.slack.web import INVITE, Json, Refusal, Web

PAGE, LARGEST_PAGE = 200, 999
MOST_ROOMS = MOST_THREADS = 50
_KINDS = "public_channel,private_channel,im,mpim"
_GONE = ("channel_not_found", "not_in_channel", "thread_not_found")


class History:
    def __init__(self, web: Web, homes: Sequence[str]) -> None:
        self._web, self._homes = web, homes
        self._rooms: dict[str, Room] = {}

    async def room(self, chat: str) -> Room | None:
        """None if the bot is not in it, as with a slash command in two people's own chat."""
        if chat not in self._rooms:
            try:
                found = (await self._web.call("conversations.info", channel=chat))["channel"]
            except Refusal as refusal:
                if refusal.code in _GONE:
                    return None
                raise
            if found.get("is_im") or found.get("is_member"):
                self._rooms[chat] = self._room(found)
        return self._rooms.get(chat)

    async def rooms(self) -> list[Room]:
        """The homes, and as many other private chats as a rate limit leaves room for."""
        every = await self._web.listed(
            "users.conversations", "channels", types=_KINDS, exclude_archived=True, limit=PAGE
        )
        self._rooms = {it["id"]: self._room(it) for it in every}
        homes = [it for it in self._rooms.values() if it.home]
        others = [it for it in self._rooms.values() if it.is_private and not it.home]
        return homes + others[:MOST_ROOMS]

    def trouble(self) -> str | None:
        found = {it.home for it in self._rooms.values()}
        # A private chat exists only once somebody has written in it.
        absent = [it for it in self._homes if it not in found and not it.startswith("@")]
        return f"The bot is not in {', '.join(absent)}. {INVITE}" if absent else None

    async def since(self, room: Room, since: float) -> list[tuple[Json, list[Json]]]:
        """Each later message, with its thread if it is in one."""
        # With `oldest`, Slack would leave out an older message that has a new reply.
        limit = LARGEST_PAGE if room.home else PAGE  # A result may be replied to long after.
        latest = await self._messages("history", room, since=since, limit=limit)
        found: dict[str, tuple[Json, list[Json]]] = {it["ts"]: (it, []) for it in latest}
        answered = [it for it in latest if float(it.get("latest_reply", 0)) > since]
        for parent in answered[:MOST_THREADS]:
            thread = await self.thread(room, parent["ts"])
            found |= {it["ts"]: (it, thread) for it in thread}
        return [it for ts, it in found.items() if float(ts) > since]

    async def thread(self, room: Room, parent: str) -> list[Json]:
        return await self._messages("replies", room, ts=parent, limit=PAGE)

    async def _messages(
        self, kind: str, room: Room, since: float | None = None, **arguments: object
    ) -> list[Json]:
        try:
            return await self._web.listed(
                f"conversations.{kind}", "messages", since=since, channel=room.id, **arguments
            )
        except Refusal as refusal:
            if refusal.code in _GONE:
                return []
            raise

    def _room(self, chat: Json) -> Room:
        is_private = bool(chat.get("is_im"))
        names = (chat["id"], f"@{chat.get('user')}" if is_private else f"#{chat.get('name')}")
        return Room(chat["id"], next((it for it in self._homes if it in names), None), is_private)

"""How far each chat has been heard, and what was said in it since."""

from wakeful.channels.chat.feishu.client import MESSAGES, Client, Json
from wakeful.channels.chat.feishu.content import Message
from wakeful.domain.types import Model

_OVERLAP = 60_000  # Events come in no fixed order, so an earlier one may still be on its way.
_MOST_PAGES = 10
_MOST_THREADS = 20
_MOST_PRIVATE_CHATS = 20


class Mark(Model):
    since: int
    is_private: bool = False
    person: str | None = None


class Cursor(Model):
    """Its times are in milliseconds, by Feishu's clock."""

    began: int
    chats: dict[str, Mark] = {}
    """By chat ID, the latest to be heard last."""

    def advance(self, message: Message, *, is_private: bool) -> None:
        mark = self.chats.pop(message.chat, Mark(since=message.created))
        self.chats[message.chat] = Mark(
            since=max(mark.since, message.created - _OVERLAP),
            is_private=is_private,
            person=message.sender if is_private else None,
        )

    def keep_to(self, homes: list[str]) -> None:
        """Anybody in the company can write to the bot, so only the latest strangers are kept."""
        others = [id for id, it in self.chats.items() if id not in homes and it.person not in homes]
        kept = [id for id in others if self.chats[id].is_private][-_MOST_PRIVATE_CHATS:]
        for id in set(others) - set(kept):
            del self.chats[id]


async def said_since(client: Client, chat: str, since: int) -> list[Json]:
    """Oldest first. A chat's list has only the first message of each thread."""
    items = await _latest(client, "chat", chat, since)
    threads = list(dict.fromkeys(it["thread_id"] for it in items if it.get("thread_id")))
    for thread in threads[:_MOST_THREADS]:
        items += await _latest(client, "thread", thread, since)
    new = {it["message_id"]: it for it in reversed(items) if int(it["create_time"]) >= since}
    return sorted(new.values(), key=lambda item: int(item["create_time"]))


async def _latest(client: Client, kind: str, id: str, since: int) -> list[Json]:
    """Newest first, and past `since` to the page's end: an older message may have a new thread."""
    items: list[Json] = []
    query = {"container_id_type": kind, "container_id": id, "sort_type": "ByCreateTimeDesc"}
    for _ in range(_MOST_PAGES):
        page = (await client.call("GET", MESSAGES, params=query | {"page_size": 50}))["data"]
        items += page.get("items") or []
        if not page.get("has_more") or (items and int(items[-1]["create_time"]) < since):
            break
        query["page_token"] = page["page_token"]
    return items

"""What the bot knows of a room that it is in. All of it comes with /sync."""

from collections.abc import Iterable

from wakeful.channels.chat.matrix.homeserver import Json, field

MEMBER, ENCRYPTION, TOMBSTONE = "m.room.member", "m.room.encryption", "m.room.tombstone"
TOLD = "wakeful.told_of_encryption"
"""Account data, so that it outlives the host."""


class Room:
    def __init__(self, id: str) -> None:
        self.id = id
        self.is_encrypted = self.is_replaced = self.was_told = False
        self._counts = {"m.joined_member_count": 0, "m.invited_member_count": 0}
        self._members: dict[str, Json] = {}

    @property
    def is_private(self) -> bool:
        """Someone who is only invited counts: on joining, they may read what was said."""
        return sum(self._counts.values()) == 2

    def is_private_with(self, user: str) -> bool:
        """False for a third person who spoke and then left."""
        return self.is_private and self._members.get(user, {}).get("membership", "join") == "join"

    def name_of(self, user: str) -> str:
        return str(field(self._members.get(user, {}), "displayname", str))

    def update(self, news: Json) -> None:
        summary = field(news, "summary", dict)
        self._counts = {name: summary.get(name, count) for name, count in self._counts.items()}
        self.was_told |= any(it["type"] == TOLD for it in events_in(news, "account_data"))
        for event in [*events_in(news, "state"), *events_in(news, "timeline")]:
            if event["type"] == MEMBER and "state_key" in event:
                self._members[event["state_key"]] = event["content"]
            elif event.get("state_key") == "":
                self.is_encrypted |= event["type"] == ENCRYPTION
                self.is_replaced |= event["type"] == TOMBSTONE


def events_in(news: Json, part: str) -> list[Json]:
    return list(field(field(news, part, dict), "events", list))


def last_change(events: Iterable[Json], user: str, membership: str) -> int | None:
    """The position at which `user` last got that membership. A new name is not such a change."""
    found = None
    for position, event in enumerate(events):
        if event["type"] == MEMBER and event.get("state_key") == user:
            before = field(field(event, "unsigned", dict), "prev_content", dict)
            if event["content"].get("membership") == membership != before.get("membership"):
                found = position
    return found

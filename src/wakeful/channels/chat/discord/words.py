"""Tells a message's own words from what it quotes, and undoes Discord's markup."""

import re
from collections.abc import Collection, Iterator

from wakeful.channels.chat.discord.rest import Json
from wakeful.channels.chat.words import CODE, split_quotes

_MARKUP = re.compile(
    rf"{CODE}"
    r"|\\(?P<escaped>[\\*_~`|>#:\[\]-])"
    r"|<(?P<address>https?://[^\s>]+)>"
    r"|<a?(?P<emoji>:\w+:)\d+>"
    r"|<@[!&]?(?P<mentioned>\d+)>(?P<space> ?)",
    re.S,
)


def own_and_quoted(message: Json, bot: str, names: Collection[str]) -> tuple[str, str]:
    """`names` are the ids that mean the bot in a mention: its own, and its role's."""
    own, quotes = split_quotes(message["content"], "> ", ">>> ")
    others = [_plain(quotes, message, ())]
    answered = message.get("referenced_message")
    if answered and answered["author"]["id"] != bot:
        others += _texts(answered)
    for forwarded in forwards(message):
        others += _texts(forwarded)
    return _plain(own, message, names), "\n\n".join(filter(None, others))


def forwards(message: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]


def name_of(user: Json) -> str:
    return str(user.get("global_name") or user["username"])


def _texts(message: Json) -> Iterator[str]:
    yield _plain(message.get("content", ""), message, ())
    for embed in message.get("embeds", ()):  # All that many bots' messages have.
        fields = (f"{it['name']}: {it['value']}" for it in embed.get("fields", ()))
        yield "\n".join(filter(None, [embed.get("title"), embed.get("description"), *fields]))
    for forwarded in forwards(message):
        yield from _texts(forwarded)


def _plain(text: str, message: Json, left_out: Collection[str]) -> str:
    people = {user["id"]: name_of(user) for user in message.get("mentions", ())}

    def undo(found: re.Match[str]) -> str:
        if (who := found["mentioned"]) in left_out:
            return ""
        if who in people:
            return f"@{people[who]}{found['space']}"
        return found["escaped"] or found["address"] or found["emoji"] or found[0]

    return _MARKUP.sub(undo, text).strip()

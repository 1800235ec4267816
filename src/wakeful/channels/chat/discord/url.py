"""Reads `discordbot://TOKEN[/CHANNEL_ID or /@USER_ID][?server=URL]`."""

import base64
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from wakeful.channels.chat.options import read_options
from wakeful.channels.chat.protocol import ChatInfo
from wakeful.channels.protocol import invalid

DISCORD_COM = "https://discord.com"

_TOKEN = re.compile(r"([\w-]+)\.[\w-]+\.[\w-]+", re.ASCII)
_CHAT = re.compile(r"@?[1-9][0-9]{14,19}")


@dataclass(frozen=True, repr=False)
class Address:
    token: str
    bot: str
    """The bot's user id, which its token begins with."""
    home: str | None
    server: str

    @property
    def info(self) -> ChatInfo:
        elsewhere = "" if self.server == DISCORD_COM else f"@{urlsplit(self.server).netloc}"
        return ChatInfo(
            service="Discord",
            masked=f"discordbot://…/{self.home}" if self.home else "discordbot://…",
            account=f"discord:{self.bot}{elsewhere}",
            home=self.home,
            is_private=(self.home or "").startswith("@"),
            secret_values=[self.token, self.token.rpartition(".")[2]],
        )


def read_url(url: str) -> Address:
    path, _, query = url.partition("://")[2].partition("?")
    token, _, chat = unquote(path).rstrip("/").partition("/")
    bot = _bot_of(token)
    if chat and not _CHAT.fullmatch(chat):
        raise invalid(
            "A Discord chat is a number, not a name. "
            "Write discordbot://TOKEN/CHANNEL_ID or discordbot://TOKEN/@USER_ID."
        )
    return Address(token, bot, chat or None, read_options(query, DISCORD_COM)["server"])


def _bot_of(token: str) -> str:
    found = _TOKEN.fullmatch(token)
    try:
        bot = base64.urlsafe_b64decode(f"{found[1]}==") if found else b""
    except ValueError:
        bot = b""
    if not bot.isdigit():
        raise invalid(
            "That is not a Discord bot's token, which has three parts with dots between them. "
            "Copy it from the Bot page of Discord's Developer Portal."
        )
    return bot.decode()

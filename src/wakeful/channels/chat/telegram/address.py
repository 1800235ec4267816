"""Reads a Telegram URL, in the spellings that Apprise takes."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from wakeful.channels.chat.server import other_server
from wakeful.channels.markup.layout import MOST_PAGES_UNATTACHED
from wakeful.channels.protocol import invalid
from wakeful.errors import did_you_mean, msg

SERVER = "https://api.telegram.org"

_URL = re.compile(r"\w+://(?:bot)?(\d+):+([\w-]+)(?:/(.*))?", re.IGNORECASE | re.ASCII)
_CHAT = re.compile(r"(?:(-?\d{1,32})|@?([a-z_][\w-]+))(?::(\d+))?", re.IGNORECASE | re.ASCII)
_SWITCH = dict.fromkeys(("yes", "y", "true", "on", "1", "enable", "always"), True) | dict.fromkeys(
    ("no", "n", "false", "off", "0", "disable", "never"), False
)
_ATTACH_PAST = {"": MOST_PAGES_UNATTACHED, "attach": 1, "split": None}
_KNOWN = ["overflow", "preview", "server", "silent", "thread", "to", "topic"]
# Apprise's other options. Each is taken only where it asks for what happens anyway.
_AS_IT_IS = {"format": "html", "content": "before", "verify": True} | dict.fromkeys(
    ("image", "album", "detect", "redirect", "emojis", "optional"), False
)
_REFUSED = {
    name: why
    for names, why in {
        "format mdv template content emojis": msg("Wakeful lays out each message itself"),
        "image album": msg("Wakeful sends no pictures"),
        "detect": msg("anybody can write to a bot, so the chat is named or paired"),
        "retry wait optional cto rto": msg("Wakeful times, retries and reports each send itself"),
        "verify redirect": msg("the token could reach another server"),
        "store": msg("a chat is not sent through Apprise"),
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Address:
    bot: str
    secret: str = field(repr=False)
    server: str = field(repr=False)
    chat: str | None
    """An id or an @name, and then perhaps a colon and a topic."""
    is_silent: bool
    has_previews: bool
    attach_past: int | None

    @property
    def token(self) -> str:
        return f"{self.bot}:{self.secret}"


def read_address(url: str) -> Address:
    start, _, query = url.partition("?")
    found = _URL.fullmatch(unquote(start))
    if not found:
        raise invalid(
            "The Telegram URL is malformed. Write it as tgram://BOT_TOKEN/CHAT_ID, with the whole "
            "token that @BotFather gave."
        )
    pairs = [(name.lower(), value) for name, value in parse_qsl(query, keep_blank_values=True)]
    for name, value in pairs:
        _check_option(name, value.lower())
    options = dict(pairs)
    overflow = options.get("overflow", "").lower()
    if overflow not in _ATTACH_PAST:
        raise invalid("Wakeful never cuts a text silently. Set overflow= to split or attach.")
    chats = " ".join([found[3] or "", *(value for name, value in pairs if name == "to")])
    return Address(
        bot=found[1],
        secret=found[2],
        server=other_server(options["server"]) if "server" in options else SERVER,
        chat=_one_chat(chats, options.get("topic") or options.get("thread")),
        is_silent=_is_on(options, "silent"),
        has_previews=_is_on(options, "preview"),
        attach_past=_ATTACH_PAST[overflow],
    )


def _check_option(name: str, value: str) -> None:
    if name in _KNOWN or _AS_IT_IS.get(name) == _SWITCH.get(value, value):
        return
    if why := _REFUSED.get(name):
        raise invalid("Remove the option {name}= from the URL: {why}.", name=name, why=why)
    hint = did_you_mean(name, _KNOWN) or f" It knows {', '.join(_KNOWN)}."
    raise invalid("The URL has an option that this service does not know.{hint}", hint=hint)


def _is_on(options: dict[str, str], name: str) -> bool:
    is_on = _SWITCH.get(options.get(name, "no").lower())
    if is_on is None:
        raise invalid("Set {name}= to yes or no.", name=name)
    return is_on


def _one_chat(written: str, topic: str | None) -> str | None:
    chats = set(re.findall(r"[^\s,/]+", written))
    if len(chats) > 1:
        raise invalid("This URL can name only one chat. Add a channel for each.")
    if topic and not (chats and re.fullmatch("[0-9]+", topic)):
        raise invalid("A topic is a number, and needs its chat: tgram://BOT_TOKEN/CHAT_ID:TOPIC.")
    if not chats:
        return None
    found = _CHAT.fullmatch(chats.pop())
    if not found:
        raise invalid("A Telegram chat is a number, or the @name of a public group or channel.")
    return in_topic(found[1] or f"@{found[2].lower()}", found[3] or topic)


def in_topic(chat: object, topic: object) -> str:
    return f"{chat}:{topic}" if topic else str(chat)

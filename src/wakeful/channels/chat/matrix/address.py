"""A Matrix channel's URL, as Apprise spells it."""

import re
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import parse_qsl, unquote

from wakeful.channels.chat.server import other_server
from wakeful.channels.protocol import invalid

_SERVER = r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
# Not `urlsplit`, which takes an alias for a fragment.
_URL = re.compile(
    rf"matrix(?P<tls>s?)://(?:(?P<login>[^/?@]*)@)?(?P<server>{_SERVER})"
    r"(?:/(?P<rooms>[^?]*))?(?:\?(?P<options>.*))?",
    re.IGNORECASE,
)
_ROOM = re.compile(rf"[#!][^\s:]+(?::{_SERVER})?", re.IGNORECASE)
_FREE = ("token", "to", "server")
_CHOICES = {"discovery": ("yes", "no"), "msgtype": ("text", "notice"), "e2ee": ("no",)}


@dataclass(frozen=True, repr=False)
class Address:
    url: str
    token: str
    masked: str
    base: str
    discovers: bool
    """Whether `base` is first asked where its homeserver is."""
    room: str | None
    msgtype: str

    @property
    def account(self) -> str:
        """Only the server can say whose a token is, so a digest stands for the user."""
        return f"matrix:{sha256(self.token.encode()).hexdigest()[:16]}"


def read_address(url: str) -> Address:
    if not (parts := _URL.fullmatch(url)) or int(parts["port"] or 0) >= 2**16:
        raise invalid("Write a Matrix URL as matrixs://ACCESS_TOKEN@SERVER/#room.")
    options = _options(parts["options"] or "")
    user, _, password = (parts["login"] or "").rpartition(":")
    if user:
        raise invalid(
            "A Matrix channel that listens cannot log in with a password. Get an access token, "
            "and write matrixs://ACCESS_TOKEN@SERVER/#room."
        )
    token = options.get("token") or unquote(password)
    if not re.fullmatch(r"[!-~]+", token):
        raise invalid("The URL has no access token. Write matrixs://ACCESS_TOKEN@SERVER/#room.")
    tls, server = parts["tls"].lower(), parts["server"].lower()
    rooms = [*map(unquote, (parts["rooms"] or "").split("/")), *options.get("to", "").split(",")]
    return Address(
        url=url,
        token=token,
        masked=f"matrix{tls}://{server}/…",
        base=other_server(options["server"]) if "server" in options else f"http{tls}://{server}",
        discovers=bool(tls) and "server" not in options and options.get("discovery") != "no",
        room=_room(list(filter(None, rooms))),
        msgtype=f"m.{options.get('msgtype', 'text')}",
    )


def _options(query: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    for name, value in options.items():
        if name == "e2ee" and value != "no":
            raise invalid("A Matrix channel that listens cannot encrypt. Leave out e2ee=.")
        if name not in (*_FREE, *_CHOICES):
            known = ", ".join(sorted((*_FREE, *_CHOICES)))
            raise invalid("A Matrix channel that listens has only the options {all}.", all=known)
        if name in _CHOICES and value not in _CHOICES[name]:
            raise invalid("{name}= is {choices}.", name=name, choices=" or ".join(_CHOICES[name]))
    return options


def _room(rooms: list[str]) -> str | None:
    if not rooms:
        return None
    if len(rooms) > 1:
        raise invalid("A channel that listens has one room. Add a channel for each.")
    room = rooms[0] if rooms[0][0] in "#!@" else f"#{rooms[0]}"
    if not _ROOM.fullmatch(room):
        raise invalid(
            "Name the room as #alias or !id. For a private chat, leave it out and pair the channel."
        )
    return room

"""Named channels, one private file each: their URLs are secrets, so they stay out of the ledger."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field

from wakeful.config.home import Home, write_private
from wakeful.domain.chat import Heard, Pairing
from wakeful.domain.quiet_hours import QuietHours
from wakeful.domain.types import Instant, Model
from wakeful.errors import WakefulError, did_you_mean, msg

_NAME = re.compile(r"\w[\w.-]{0,63}")
DESKTOP = "desktop"
NOWHERE = "none"


class Channel(Model):
    name: str
    service: str
    masked_url: str
    url: str = Field(repr=False)
    signing_secret: str | None = Field(None, repr=False)
    secret_values: list[str] = Field([], repr=False)
    deduplicates: bool = False
    created_at: Instant | None = None
    tz: str = "UTC"
    account: str | None = None
    """Its bot, if a chat service sends its messages and not Apprise."""
    home: str | None = None
    """The chat that its messages go to."""
    is_private: bool = False
    has_buttons: bool = False
    mark: str = "/"
    """What its commands are shown to begin with."""
    listen: bool = False
    allow_from: list[str] = []
    own: bool | None = None
    """None leaves it to `is_owners`."""
    agent: str | None = None
    pairing: Pairing | None = None
    quiet_hours: str | None = None

    @property
    def quiet(self) -> QuietHours | None:
        return QuietHours(self.quiet_hours, ZoneInfo(self.tz)) if self.quiet_hours else None

    def quiet_until(self, moment: datetime) -> datetime | None:
        return quiet.until(moment) if (quiet := self.quiet) else None

    def allows(self, sender: str) -> bool:
        return sender in self.allow_from

    def is_home_of(self, heard: Heard) -> bool:
        return self.home is not None and self.home in (heard.home, heard.place.chat)

    def settled_in(self, heard: Heard) -> Self:
        """A channel whose URL names no chat takes the first in which it hears somebody."""
        home = {"home": heard.place.chat} if self.home is None else {}
        found = self.model_copy(update=home)
        is_private = heard.is_private if found.is_home_of(heard) else self.is_private
        return found.model_copy(update={"is_private": is_private})

    def is_owners(self, *, is_private: bool) -> bool:
        """`is_private` says that this is the channel's own chat, and that one person is in it."""
        return is_private and len(self.allow_from) == 1 if self.own is None else self.own


_BUILT_IN = Channel(name=DESKTOP, service="Desktop", masked_url="desktop://", url="desktop://")


class Channels:
    """A cache of the files. Only the host writes them, so it reloads only after a fleet sync."""

    def __init__(self, home: Home, *, has_desktop: bool) -> None:
        self._folder = Path(home.path("channels"))
        self.has_desktop = has_desktop
        self.on_change: Callable[[], object] = lambda: None
        """Any thread may call it."""
        self.load()

    def load(self) -> None:
        known = {DESKTOP: _BUILT_IN} if self.has_desktop else {}
        for file in self._folder.glob("*.json"):
            try:
                known[file.stem] = Channel.model_validate_json(file.read_bytes())
            except ValueError:
                raise WakefulError(
                    "config_invalid",
                    "{file} is damaged. Delete it, and add the channel again.",
                    file=file,
                ) from None
        self._known = known
        self.on_change()

    def all(self) -> list[Channel]:
        return list(self._known.values())

    def listening(self) -> dict[str, list[Channel]]:
        """By bot. The latest comes first, since it has the latest token."""
        bots: dict[str, list[Channel]] = {}
        for it in sorted(self.all(), key=lambda it: (str(it.created_at), it.name), reverse=True):
            if it.listen and it.account:
                bots.setdefault(it.account, []).append(it)
        return bots

    def listening_on(self, account: str) -> list[Channel]:
        return self.listening().get(account, [])

    def get(self, name: str) -> Channel | None:
        return self._known.get(name.strip().lower())

    def find(self, name: str) -> Channel:
        if channel := self.get(name):
            return channel
        add = msg(" Add it with `wakeful channel add NAME URL`.")
        hint = did_you_mean(name, list(self._known)) or add
        shown = repr(name) if _NAME.fullmatch(name) else "that"  # It may be a URL with a key in it.
        raise WakefulError(
            "channel_not_found", "No channel is named {shown}.{hint}", shown=shown, hint=hint
        )

    def save(self, channel: Channel) -> None:
        if not _NAME.fullmatch(channel.name) or channel.name == NOWHERE:
            raise WakefulError(
                "channel_invalid",
                "A channel's name is up to 64 letters, digits, _ . and -, other than {nowhere}.",
                field="name",
                nowhere=NOWHERE,
            )
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_private(self._file(channel), channel.model_dump_json())
        self._known = self._known | {channel.name: channel}  # Other threads read it.
        self.on_change()

    def delete(self, channel: Channel) -> None:
        if channel.name == DESKTOP and channel.created_at is None:  # Even with quiet hours.
            message = msg(
                "The desktop is built in. Set default_deliver = [] to send nothing to it."
            )
            raise WakefulError("channel_in_use", message)
        os.unlink(self._file(channel))
        self._known = {name: it for name, it in self._known.items() if name != channel.name}
        self.on_change()

    def secret_values(self) -> list[str]:
        values = (v for it in self.all() for v in (*it.secret_values, it.signing_secret))
        return [value for value in values if value]

    def _file(self, channel: Channel) -> str:
        return str(self._folder / f"{channel.name}.json")

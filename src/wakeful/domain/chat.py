"""What people say in a chat, and where an answer goes. No service's own shapes are here."""

from typing import Literal

from wakeful.domain.types import Instant, Model


class Place(Model):
    """Where a message goes. Only its service reads the values."""

    chat: str
    thread: str | None = None
    reply_to: str | None = None
    """The person's message that it answers."""


class Button(Model):
    label: str
    value: str
    """What a tap gives back: ASCII, and 64 bytes at most."""
    word: str
    """What a person types instead, where the service has no buttons."""


class File(Model):
    kind: Literal["voice", "photo", "file"]
    reference: str
    """What its service needs in order to download it. Never a secret."""
    name: str = ""
    size: int | None = None


class Tap(Model):
    value: str
    handle: str = ""
    """What its service needs in order to show that the tap was taken."""


class Heard(Model):
    """One message or tap."""

    id: str
    """Unique for the bot, and the same however often the service gives it."""
    at: Instant
    """When it was sent, by the service's clock."""
    sender: str
    """An id that the service vouches for and that nobody can choose, so never a display name."""
    sender_name: str = ""
    place: Place
    """Where to answer it."""
    home: str | None = None
    """Which of the chats that were listened for it is in, as that was spelled. None for another."""
    is_private: bool = False
    """Whether only the sender and the bot are in the chat."""
    is_addressed: bool = True
    """False in a group, unless it mentions the bot, replies to it, or is a command for it."""
    is_automatic: bool = False
    """A bot, an auto-reply or a bounce."""
    is_proven: bool = True
    """False if anybody could have written `sender`, as in a mail with no aligned signature."""
    text: str = ""
    """The sender's own words, without the bot's name and without anything quoted or forwarded."""
    quoted: str = ""
    """Other people's words that came with it."""
    replies_to: list[str] = []
    """The ids of the messages that it follows, nearest first, as `Attempt.message_id` has them."""
    tap: Tap | None = None
    files: list[File] = []


class Asker(Model):
    """Who a turn answers, and where."""

    channel: str
    place: Place | None = None
    """None for the channel's own chat."""
    is_owner: bool

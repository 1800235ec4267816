"""The text and the files in a mail's MIME parts."""

from collections.abc import Iterable, Iterator
from email import message_from_bytes, policy
from email.message import Message
from typing import cast

from wakeful.channels.chat.mail.headers import POLICY, decode
from wakeful.channels.chat.mail.quotes import html_as_text, unflow

_MOST_BYTES_OF_TEXT = 200_000
_MOST_PARTS = 50
_SEALS = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")


class Content:
    def __init__(self, mail: bytes) -> None:
        parts = list(_shown(message_from_bytes(mail, policy=POLICY)))[:_MOST_PARTS]
        self._parts = parts
        self._mails = [part for part in parts if part.is_multipart()]
        self.files = [
            part
            for part in parts
            if not (_is_text(part) or part.is_multipart() or part.get_content_subtype() in _SEALS)
        ]

    @property
    def text(self) -> str:
        return "\n".join(_texts(self._parts))

    @property
    def enclosed(self) -> str:
        """The text of the mails that are attached."""
        parts = (it for part in self._mails for mail in _children(part) for it in _shown(mail))
        return "\n".join(_texts(parts))


def bytes_of(part: Message) -> bytes:
    return cast(bytes, part.get_payload(decode=True))


def name_of(part: Message) -> str:
    named = Message(policy.default)  # Which, unlike the quick parser, reads encoded names.
    for name, value in part.raw_items():
        named.set_raw(name, value)
    return named.get_filename("")[:200]


def _shown(part: Message) -> Iterator[Message]:
    """Of alternatives the richest, since only HTML marks every app's quotes and signatures."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
    elif part.get_content_subtype() == "alternative":
        choices = [list(_shown(child)) for child in reversed(_children(part))]
        yield from next((choice for choice in choices if any(map(_is_text, choice))), [])
    else:
        for child in _children(part):
            yield from _shown(child)


def _children(part: Message) -> list[Message]:
    return cast(list[Message], part.get_payload())


def _is_text(part: Message) -> bool:
    is_file = part.get_content_disposition() == "attachment" or part.get_filename()
    return part.get_content_type() in ("text/plain", "text/html") and not is_file


def _texts(parts: Iterable[Message]) -> Iterator[str]:
    room = _MOST_BYTES_OF_TEXT
    for part in filter(_is_text, parts):
        room -= len(content := bytes_of(part)[:room])
        text = decode(content, part.get_content_charset())
        if part.get_content_subtype() == "html":
            text = html_as_text(text)
        elif str(part.get_param("format")).lower() == "flowed":
            text = unflow(text, drops_space=str(part.get_param("delsp")).lower() == "yes")
        yield text
        if not room:
            yield "> (The rest is cut off.)"
            return

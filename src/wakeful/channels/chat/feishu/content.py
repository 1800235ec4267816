"""The words and the files in a message."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from wakeful.channels.chat.feishu.client import Json
from wakeful.domain.chat import File

_PLACEHOLDER = re.compile(r"(@_user_\d+|@_all\b)( ?)")
_MARKDOWN_MENTION = re.compile(r'<at\s+user_id\s*=\s*"(.*?)">(.*?)</at>')
_FILE_KINDS: dict[str, Literal["voice", "photo", "file"]] = {
    "audio": "voice",
    "image": "photo",
    "img": "photo",
    "file": "file",
    "media": "file",
}


@dataclass(frozen=True)
class Message:
    """In one shape, whether it came as an event or from a chat's history."""

    id: str
    chat: str
    created: int
    """In milliseconds."""
    kind: str
    content: Json
    sender: str
    is_by_person: bool
    mentions: dict[str, tuple[str, str]]
    """The id and the name for each placeholder."""
    parent: str | None
    root: str | None
    thread: str | None

    @classmethod
    def of_event(cls, event: Json) -> "Message":
        message, sender = event["message"], event["sender"]
        mentions = [it | {"id": it["id"].get("open_id")} for it in message.get("mentions") or []]
        item = {
            "msg_type": message["message_type"],
            "body": {"content": message["content"]},
            "sender": sender | {"id": sender["sender_id"].get("open_id")},
            "mentions": mentions,
        }
        return cls.of_item(message | item)

    @classmethod
    def of_item(cls, item: Json) -> "Message":
        return cls(
            id=item["message_id"],
            chat=item.get("chat_id", ""),
            created=int(item["create_time"]),
            kind=item["msg_type"],
            content={} if item.get("deleted") else _object(item["body"]["content"]),
            sender=item["sender"].get("id") or "",
            is_by_person=item["sender"].get("sender_type") == "user",
            mentions={
                it["key"]: (it["id"], it.get("name", "")) for it in item.get("mentions") or []
            },
            parent=item.get("parent_id") or None,
            root=item.get("root_id") or None,
            thread=item.get("thread_id") or None,
        )

    def words(self, without: Collection[str] = ()) -> str:
        """With names for the placeholders, but for those of the ids in `without`."""

        def named(found: re.Match[str]) -> str:
            id, name = self.mentions.get(found[1], ("", "all" if found[1] == "@_all" else ""))
            return "" if id in without else f"@{name}{found[2]}" if name else found[0]

        match self.kind:
            case "text":
                text = self.content.get("text", "")
            case "post":
                # Only the second version, which is Markdown, keeps the marks of a block quote.
                pieces = self.content.get("content_v2") or self._lines
                lines = ("".join(map(self._piece, line or [])) for line in pieces)
                text = "\n".join([self.content.get("title") or "", *lines])
            case "interactive":
                text = "\n".join(_texts(self.content))
            case "location":
                text = "{name} ({latitude}, {longitude})".format_map(self.content)
            case _:
                text = ""
        return _PLACEHOLDER.sub(named, text).strip()

    @property
    def files(self) -> list[File]:
        parts = [self.content | {"tag": self.kind}]
        if self.kind == "post":
            attached = self.content.get("files") or []
            parts = [piece for line in self._lines for piece in line]
            parts += [it | {"tag": "file"} for it in attached if not it.get("is_folder")]
        return [self._file(part) for part in parts if part.get("tag") in _FILE_KINDS]

    @property
    def _lines(self) -> list[list[Json]]:
        return [line or [] for line in self.content.get("content") or []]

    def _piece(self, piece: Json) -> str:
        text = str(piece.get("text") or "")
        match piece.get("tag"):
            case "a" if piece.get("href") not in (text, None):
                return f"{text} ({piece['href']})"
            case "at":
                return self._mention(piece.get("user_id"), piece.get("user_name"))
            case "md":
                return _MARKDOWN_MENTION.sub(lambda it: self._mention(it[1], it[2]), text)
            case "code_block":
                return f"```{(piece.get('language') or '').lower()}\n{text.rstrip()}\n```"
            case "emotion":
                return f":{piece.get('emoji_type')}:"
        return text

    def _mention(self, who: str | None, name: str | None) -> str:
        keys = (key for key, (id, _) in self.mentions.items() if who in (key, id))
        return next(keys, f"@{name or 'all'}")

    def _file(self, part: Json) -> File:
        kind = _FILE_KINDS[part["tag"]]
        type = "image" if kind == "photo" else "file"
        name = part.get("file_name") or ("voice.ogg" if kind == "voice" else "")
        reference = f"{self.id}/resources/{part[f'{type}_key']}?type={type}"
        return File(kind=kind, reference=reference, name=name)


def _object(content: str) -> Json:
    """A bundle of forwarded messages has a sentence where the others have JSON."""
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        return {}


def _texts(part: Any) -> Iterator[str]:
    """What a card shows, whichever version of cards it is."""
    if isinstance(part, list):
        for inner in part:
            yield from _texts(inner)
    elif isinstance(part, dict):
        for key, value in part.items():
            if isinstance(value, str) and key in ("title", "text", "content"):
                yield value
            elif key not in ("behaviors", "value", "config"):
                yield from _texts(value)

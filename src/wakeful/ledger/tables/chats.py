"""What listeners have heard, what was posted in chats, and which session each chat is in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from wakeful.domain.chat import Health, Heard
from wakeful.ledger.schema import chat_sessions, inbox, listeners, posts, streaks, taps
from wakeful.ledger.tables import Queries

INBOX = "inbox"
"""What to watch in order to hear of a new message."""
LISTENERS = "listeners"
"""What changes with a listener's health, or with what became of a message."""
STREAK = "listener "
_NEW = ""

_WAITING = select(inbox.c.seq, inbox.c.account, inbox.c.body).where(inbox.c.outcome == _NEW)
_WAITING = _WAITING.order_by(inbox.c.seq).limit(bindparam("limit"))
_KNOWN = select(inbox.c.seq).where(
    inbox.c.account == bindparam("account"), inbox.c.key == bindparam("key")
)
_CLOSE = update(inbox).where(inbox.c.seq == bindparam("row"), inbox.c.outcome == _NEW)
_IS_NEW = select(inbox.c.seq).where(inbox.c.seq == bindparam("row"), inbox.c.outcome == _NEW)
_DONE_BEFORE = select(inbox.c.seq).where(
    inbox.c.stored_at < bindparam("moment"), inbox.c.outcome != _NEW
)
_LISTENER = listeners.c.account == bindparam("bot")
_POST = select(posts.c.delivery_id).where(
    posts.c.account == bindparam("account"), posts.c.message_id == bindparam("id")
)
_TOPIC = (
    chat_sessions.c.channel == bindparam("of_channel"),
    chat_sessions.c.chat == bindparam("of_chat"),
    chat_sessions.c.topic == bindparam("of_topic"),
)


@dataclass(frozen=True)
class Stored:
    seq: int
    account: str
    heard: Heard


@dataclass(frozen=True)
class Outcome:
    sender: str
    outcome: str
    at: datetime


class _Lookups(Queries):
    def _text(self, query: Any, values: dict[str, str]) -> str | None:
        found: str | None = self._db.scalar(query, values)
        return found


class InboxReader(Queries):
    def waiting(self, limit: int) -> list[Stored]:
        """Oldest first."""
        rows = self._db.execute(_WAITING, {"limit": limit})
        return [Stored(it.seq, it.account, Heard.model_validate_json(it.body)) for it in rows]

    def has_before(self, moment: datetime) -> bool:
        return self._db.scalar(_DONE_BEFORE.limit(1), {"moment": moment}) is not None

    def is_waiting(self, stored: Stored) -> bool:
        return self._db.scalar(_IS_NEW, {"row": stored.seq}) is not None

    def latest(
        self, account: str, outcomes: Collection[str], since: datetime | None, limit: int
    ) -> list[Outcome]:
        """When each sender last met each of these outcomes, newest first."""
        query = select(inbox.c.sender, inbox.c.outcome, func.max(inbox.c.stored_at))
        query = query.where(inbox.c.account == account, inbox.c.outcome.in_(outcomes))
        query = query.where(inbox.c.stored_at >= since) if since else query
        query = query.group_by(inbox.c.sender, inbox.c.outcome)
        rows = self._db.execute(query.order_by(func.max(inbox.c.seq).desc()).limit(limit))
        return [Outcome(*it) for it in rows]


class InboxWriter(InboxReader):
    def add(self, account: str, heard: Heard, now: datetime) -> None:
        """A repeat is dropped."""
        key = {"account": account, "key": heard.id}
        if self._db.scalar(_KNOWN, key) is None:
            row = {"sender": heard.sender, "outcome": _NEW, "body": heard.model_dump_json()}
            self._db.execute(insert(inbox), {**key, **row, "stored_at": now})
            self._touched.add(INBOX)

    def close(self, stored: Stored, outcome: str) -> None:
        """Only its id stays, so that a repeat is still known."""
        self._db.execute(_CLOSE, {"row": stored.seq, "outcome": outcome, "body": None})
        self._touched.add(LISTENERS)

    def forget_before(self, moment: datetime, limit: int) -> None:
        old = _DONE_BEFORE.limit(limit)
        self._db.execute(delete(inbox).where(inbox.c.seq.in_(old)), {"moment": moment})


class ListenersReader(_Lookups):
    def cursor(self, account: str) -> str | None:
        return self._text(select(listeners.c.cursor).where(_LISTENER), {"bot": account})

    def accounts(self) -> list[str]:
        return list(self._db.scalars(select(listeners.c.account)))

    def health(self, account: str) -> Health | None:
        found = self._db.scalar(select(listeners.c.health).where(_LISTENER), {"bot": account})
        return Health(**found) if found else None


class ListenersWriter(ListenersReader):
    def keep_cursor(self, account: str, cursor: str) -> None:
        self._set(account, cursor=cursor)

    def note_health(self, account: str, health: Health) -> None:
        self._set(account, health=health.model_dump(mode="json"))
        self._touched.add(LISTENERS)

    def keep_only(self, accounts: Sequence[str]) -> None:
        """A bot that is listened to again must not catch up on the time in which it was not."""
        self._db.execute(delete(listeners).where(listeners.c.account.not_in(accounts)))
        gone = streaks.c.subject.not_in([STREAK + it for it in accounts])
        self._db.execute(delete(streaks).where(streaks.c.subject.startswith(STREAK), gone))
        unheard = update(inbox).where(inbox.c.outcome == _NEW, inbox.c.account.not_in(accounts))
        self._db.execute(unheard, {"outcome": "dropped", "body": None})
        self._touched.add(LISTENERS)

    def _set(self, account: str, **values: object) -> None:
        change = update(listeners).where(_LISTENER)
        if not self._db.execute(change, {"bot": account, **values}).rowcount:
            self._db.execute(insert(listeners), {"account": account, **values})


class ChatsReader(_Lookups):
    def delivery_of(self, account: str, message_id: str, chat: str | None = None) -> str | None:
        """The delivery that a message of the bot's was a part of, if that went to `chat`."""
        query = _POST if chat is None else _POST.where(posts.c.chat == chat)
        return self._text(query, {"account": account, "id": message_id})

    def tapped_for(self, answer_id: str, choice: str) -> str | None:
        """The delivery on which that choice got this answer."""
        query = select(taps.c.delivery_id).where(taps.c.choice == choice)
        return self._text(query.where(taps.c.answer_id == answer_id), {})

    def session(self, channel: str, chat: str, topic: str = "") -> str | None:
        """With no topic, the conversation with the channel's agent."""
        query = select(chat_sessions.c.session_id).where(*_TOPIC)
        return self._text(query, {"of_channel": channel, "of_chat": chat, "of_topic": topic})


class ChatsWriter(ChatsReader):
    def note_post(self, account: str, message_id: str, delivery_id: str, chat: str) -> None:
        if self.delivery_of(account, message_id) is None:
            post = {"message_id": message_id, "delivery_id": delivery_id, "chat": chat}
            self._db.execute(insert(posts), {"account": account, **post})

    def set_session(self, channel: str, chat: str, topic: str, session_id: str | None) -> None:
        key = {"of_channel": channel, "of_chat": chat, "of_topic": topic}
        self._db.execute(delete(chat_sessions).where(*_TOPIC), key)
        if session_id:
            row = {"channel": channel, "chat": chat, "topic": topic, "session_id": session_id}
            self._db.execute(insert(chat_sessions), row)

    def forget_channel(self, channel: str) -> None:
        self._db.execute(delete(chat_sessions).where(chat_sessions.c.channel == channel))


@dataclass(frozen=True)
class Tapped:
    at: datetime
    answer_id: str
    """The delivery that said what it did."""
    said: str


class TapsWriter(Queries):
    """The choices that were made on each message, so that none is carried out twice."""

    def get(self, delivery_id: str, choice: str) -> Tapped | None:
        query = select(taps.c.at, taps.c.answer_id, taps.c.said)
        query = query.where(taps.c.delivery_id == delivery_id, taps.c.choice == choice)
        return Tapped(*row) if (row := self._db.execute(query).first()) else None

    def note(self, delivery_id: str, choice: str, tapped: Tapped) -> None:
        self._db.execute(
            insert(taps), {"delivery_id": delivery_id, "choice": choice, **vars(tapped)}
        )

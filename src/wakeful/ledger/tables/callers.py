"""Callers: their tokens and sign-ins, what they changed, and the requests that they may repeat."""

from datetime import datetime
from typing import Literal

from sqlalchemy import bindparam, delete, insert, select, update

from wakeful.domain.token import Change, Token
from wakeful.ledger.schema import changes, requests, sign_ins, tokens
from wakeful.ledger.tables import Page, Queries, from_row

_SHOWN = select(tokens.c.body).where(tokens.c.fingerprint == bindparam("fingerprint"))
_NOTE = insert(changes)


class TokensReader(Queries):
    def shown(self, fingerprint: str) -> Token | None:
        body = self._db.execute(_SHOWN, {"fingerprint": fingerprint}).scalar()
        return Token.model_validate_json(body) if body else None

    def all(self) -> list[Token]:
        """Newest first."""
        bodies = self._db.scalars(select(tokens.c.body).order_by(tokens.c.seq.desc())).all()
        return list(map(Token.model_validate_json, bodies))


class TokensWriter(TokensReader):
    def add(self, token: Token, fingerprint: str) -> None:
        row = {"id": token.id, "fingerprint": fingerprint, "body": token.model_dump_json()}
        self._db.execute(insert(tokens), row)

    def save(self, token: Token) -> None:
        self._db.execute(
            update(tokens).where(tokens.c.id == token.id), {"body": token.model_dump_json()}
        )


class ChangesReader(Queries):
    def actors(self, operation: str, subject: str) -> set[str]:
        chosen = changes.c.subject == subject, changes.c.operation == operation
        return set(self._db.scalars(select(changes.c.actor).where(*chosen).distinct()))

    def last_at(self, operation: str, subject: str) -> datetime | None:
        chosen = changes.c.subject == subject, changes.c.operation == operation
        query = select(changes.c.at).where(*chosen).order_by(changes.c.seq.desc()).limit(1)
        return self._db.execute(query).scalar()

    def page(self, limit: int, cursor: int | None, subject: str | None) -> Page[Change]:
        query = select(changes).where(changes.c.subject == subject) if subject else select(changes)
        return self._page(query, limit, cursor, lambda row: from_row(Change, row))


class ChangesWriter(ChangesReader):
    def note(self, change: Change) -> None:
        self._touched.add("change")
        self._db.execute(_NOTE, dict(change))


class RequestsWriter(Queries):
    def begin(self, key: str, digest: str, now: datetime) -> tuple[str, str | None] | None:
        """None if the key is new. Otherwise the first request's digest, and its reply if any."""
        if row := self._db.execute(select(requests).where(requests.c.key == key)).first():
            return row.digest, row.reply
        self._db.execute(insert(requests), {"key": key, "digest": digest, "at": now})
        return None

    def finish(self, key: str, reply: str) -> None:
        self._db.execute(update(requests).where(requests.c.key == key), {"reply": reply})

    def forget(self, key: str) -> None:
        self._db.execute(delete(requests).where(requests.c.key == key))

    def forget_before(self, moment: datetime) -> None:
        self._db.execute(delete(requests).where(requests.c.at < moment))


Kind = Literal["link", "cookie"]

_HOLDER = select(sign_ins.c.holder, tokens.c.body).where(
    sign_ins.c.fingerprint == bindparam("shown"),
    sign_ins.c.kind == bindparam("kind"),
    sign_ins.c.expires_at > bindparam("now"),
)
_HOLDER = _HOLDER.outerjoin(tokens, tokens.c.id == sign_ins.c.holder)


class SignInsReader(Queries):
    """One-time links and browsers' cookies, by their fingerprints."""

    def holder(self, fingerprint: str, kind: Kind, now: datetime) -> Token | str | None:
        """The token that it stands for, or else the text that it was stored with."""
        row = self._db.execute(_HOLDER, {"shown": fingerprint, "kind": kind, "now": now}).first()
        if row is None:
            return None
        return Token.model_validate_json(row.body) if row.body else str(row.holder)


class SignInsWriter(SignInsReader):
    def add(self, fingerprint: str, kind: Kind, holder: str, expires_at: datetime) -> None:
        row = {"fingerprint": fingerprint, "kind": kind, "holder": holder, "expires_at": expires_at}
        self._db.execute(insert(sign_ins), row)

    def end(self, fingerprint: str) -> bool:
        """False if someone else ended it first."""
        ended = delete(sign_ins).where(sign_ins.c.fingerprint == fingerprint)
        return self._db.execute(ended).rowcount == 1

    def forget_expired(self, now: datetime) -> None:
        self._db.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now))

"""One-time links and browsers' cookies, by their fingerprints."""

from datetime import datetime
from typing import Literal

from sqlalchemy import bindparam, delete, insert, select

from wakeful.domain.token import Token
from wakeful.ledger.schema import sign_ins, tokens
from wakeful.ledger.tables import Queries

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

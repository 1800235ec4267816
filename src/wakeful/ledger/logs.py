"""What a run said as it worked: a script's output, or the transcript of an agent's session."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from wakeful.domain.run import Entry, Session
from wakeful.ledger.schema import entries, sessions

_APPEND = insert(entries)
_OPEN = insert(sessions)
_UPDATE_SESSION = update(sessions).where(sessions.c.id == bindparam("session"))


class Logs:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def append(self, run_id: str, added: Sequence[Entry]) -> None:
        if added:
            self._touched.add(run_id)
            self._db.execute(_APPEND, [{"run_id": run_id, **dict(entry)} for entry in added])

    def after(self, run_id: str, cursor: int, limit: int) -> list[tuple[int, Entry]]:
        """Entries with their numbers, oldest first."""
        query = select(entries).where(entries.c.run_id == run_id, entries.c.seq > cursor)
        return [
            (row.seq, Entry(at=row.at, role=row.role, text=row.text))
            for row in self._db.execute(query.order_by(entries.c.seq).limit(limit))
        ]

    def forget(self, run_id: str, session_id: str | None) -> None:
        self._db.execute(delete(entries).where(entries.c.run_id == run_id))
        self._db.execute(delete(sessions).where(sessions.c.id == session_id))

    def open_session(self, session: Session, task_id: str) -> None:
        row = {"id": session.session_id, "title": session.title, "created_at": session.created_at}
        self._db.execute(_OPEN, {"task_id": task_id, **row})

    def archive_session(self, session_id: str, now: datetime) -> None:
        self._db.execute(_UPDATE_SESSION, {"session": session_id, "archived_at": now})

    def session(self, session_id: str) -> Session:
        row = self._db.execute(select(sessions).where(sessions.c.id == session_id)).one()
        return Session(
            session_id=row.id,
            title=row.title,
            created_at=row.created_at,
            archived_at=row.archived_at,
        )

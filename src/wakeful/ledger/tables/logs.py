"""What a run said as it worked: a script's output, or part of a session's transcript."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Final

from sqlalchemy import bindparam, delete, insert, or_, select

from wakeful.domain.run import Entry, Run
from wakeful.ledger.schema import entries, runs, sessions
from wakeful.ledger.tables import Page, Queries, from_row
from wakeful.ledger.tables.search import SearchReader, SearchWriter

SPOKEN = ("user", "assistant")
_MESSAGE: Final = "message"
_APPEND = insert(entries).returning(entries.c.seq, sort_by_parameter_order=True)
_HAS_ANY = select(entries.c.seq).where(entries.c.run_id == bindparam("run")).limit(1)


class StoredEntry(Entry):
    id: int
    run_id: str | None
    session_id: str | None


class LogsReader(Queries):
    def has_any(self, run_id: str) -> bool:
        return self._db.execute(_HAS_ANY, {"run": run_id}).first() is not None

    def after(self, run_id: str, cursor: int, limit: int) -> list[StoredEntry]:
        """Oldest first."""
        return self._all(_of_run(run_id, cursor).limit(limit))

    def notes_since(self, run_id: str, moment: datetime) -> list[str]:
        query = _of_run(run_id, 0).where(entries.c.role == "note", entries.c.at >= moment)
        return [entry.text for entry in self._all(query.limit(50))]

    def page_after(self, run_id: str, cursor: int, limit: int) -> Page[StoredEntry]:
        rows, more = self._page_rows(_of_run(run_id, cursor), limit)
        return Page(list(map(_load, rows)), rows[-1].seq if more else None)

    def before(
        self, session_id: str, cursor: int | None, limit: int, roles: Collection[str] | None
    ) -> list[StoredEntry]:
        """Newest first."""
        return self._page(_of_session(session_id, roles), limit, cursor, _load, room=None).items

    def page_before(
        self, session_id: str, cursor: int | None, limit: int, roles: Collection[str] | None
    ) -> Page[StoredEntry]:
        return self._page(_of_session(session_id, roles), limit, cursor, _load)

    def find(
        self, profile: str | None, words: str, limit: int, cursor: int | None
    ) -> Page[StoredEntry]:
        found = self._use(SearchReader).find(_MESSAGE, profile, words, limit + 1, cursor)
        return self._page(select(entries).where(entries.c.seq.in_(found)), limit, None, _load)

    def _all(self, query: Any) -> list[StoredEntry]:
        return list(map(_load, self._db.execute(query)))


def _of_run(run_id: str, after: int) -> Any:
    query = select(entries).where(entries.c.run_id == run_id, entries.c.seq > after)
    return query.order_by(entries.c.seq)


def _of_session(session_id: str, roles: Collection[str] | None) -> Any:
    query = select(entries).where(entries.c.session_id == session_id)
    return query.where(entries.c.role.in_(roles)) if roles else query


def _load(row: Any) -> StoredEntry:
    return from_row(StoredEntry, row, id=row.seq)


class LogsWriter(LogsReader):
    def append(self, run: Run, profile: str, added: Sequence[Entry]) -> None:
        if not added:
            return
        self._touched.add(run.id)
        rows = [{"run_id": run.id, "session_id": run.session_id, **dict(it)} for it in added]
        for entry, seq in zip(added, self._db.scalars(_APPEND, rows).all(), strict=True):
            if entry.role in SPOKEN:
                self._use(SearchWriter).put(_MESSAGE, seq, profile, entry.text)

    def forget_run(self, run_id: str) -> None:
        self._forget(entries.c.run_id == run_id)

    def forget_session(self, session_id: str) -> None:
        self._forget(entries.c.session_id == session_id)

    def forget_task(self, task_id: str) -> None:
        """Delete a task's logs, except what its runs said in a session that is not its own."""
        its_runs = entries.c.run_id.in_(select(runs.c.id).where(runs.c.task_id == task_id))
        its_sessions = select(sessions.c.id).where(sessions.c.task_id == task_id)
        self._forget(
            or_(its_runs & entries.c.session_id.is_(None), entries.c.session_id.in_(its_sessions))
        )

    def _forget(self, which: Any) -> None:
        spoken = select(entries.c.seq).where(which, entries.c.role.in_(SPOKEN))
        self._use(SearchWriter).drop(_MESSAGE, self._db.scalars(spoken).all())
        self._db.execute(delete(entries).where(which))

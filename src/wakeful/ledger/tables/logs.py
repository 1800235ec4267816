"""What a run said as it worked: a script's output, or part of a session's transcript."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from sqlalchemy import bindparam, delete, insert, or_, select

from wakeful.domain.run import Entry, Run
from wakeful.ledger.schema import entries, runs, sessions
from wakeful.ledger.tables import Queries, from_row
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
        query = select(entries).where(entries.c.run_id == run_id, entries.c.seq > cursor)
        return self._all(query.order_by(entries.c.seq).limit(limit))

    def before(
        self, session_id: str, cursor: int | None, limit: int, roles: Collection[str] | None
    ) -> list[StoredEntry]:
        """Newest first."""
        query = select(entries).where(entries.c.session_id == session_id)
        query = query.where(entries.c.seq < cursor) if cursor is not None else query
        query = query.where(entries.c.role.in_(roles)) if roles else query
        return self._all(query.order_by(entries.c.seq.desc()).limit(limit))

    def find(
        self, profile: str | None, words: str, limit: int, cursor: int | None
    ) -> list[StoredEntry]:
        found = self._use(SearchReader).find(_MESSAGE, profile, words, limit, cursor)
        return self._all(
            select(entries).where(entries.c.seq.in_(found)).order_by(entries.c.seq.desc())
        )

    def _all(self, query: Any) -> list[StoredEntry]:
        return [from_row(StoredEntry, row, id=row.seq) for row in self._db.execute(query)]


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

"""Sessions, and what their runtimes keep of them."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, exists, insert, or_, select, update

from wakeful.domain.session import Session, SessionSettings
from wakeful.ledger.schema.runs import runs
from wakeful.ledger.schema.sessions import entries, sessions
from wakeful.ledger.schema.tasks import tasks
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.pages import Page, newest_first

_PLAIN = (
    "id",
    "title",
    "agent_id",
    "task_id",
    "opened_by",
    "created_at",
    "updated_at",
    "archived_at",
)
_SELECT = select(*(column for column in sessions.c if column is not sessions.c.history))
_THIS = sessions.c.id == bindparam("session")
_GET = _SELECT.where(_THIS)
_HISTORY = select(sessions.c.history).where(_THIS)
_INSERT = insert(sessions)
_UPDATE = update(sessions).where(_THIS)


class SessionsReader(Queries):
    def history(self, session_id: str) -> str | None:
        return self._db.execute(_HISTORY, {"session": session_id}).scalar()

    def get(self, session_id: str) -> Session | None:
        row = self._db.execute(_GET, {"session": session_id}).first()
        return _load(row) if row else None

    def titles(self, session_ids: Collection[str]) -> dict[str, str]:
        query = select(sessions.c.id, sessions.c.title).where(sessions.c.id.in_(session_ids))
        return dict(iter(self._db.execute(query)))

    def latest_of(self, task_id: str) -> Session | None:
        """The session of the task's latest run that had one."""
        query = _SELECT.join(runs, runs.c.session_id == sessions.c.id).where(
            runs.c.task_id == task_id, runs.c.started_at.is_not(None)
        )
        row = self._db.execute(query.order_by(runs.c.seq.desc()).limit(1)).first()
        return _load(row) if row else None

    def page(
        self,
        limit: int,
        cursor: int | None,
        *more: Any,
        no_tasks: bool = False,
        **having: str | None,
    ) -> Page[Session]:
        # An agent's index holds each of its tasks' runs. Adding "" keeps SQLite out of it.
        columns = dict(sessions.c.items()) | (
            {"agent_id": sessions.c.agent_id + ""} if no_tasks else {}
        )
        chosen = [columns[name] == value for name, value in having.items() if value]
        chosen += [sessions.c.task_id.is_(None)] * no_tasks
        found = newest_first(self._db, _SELECT.where(*chosen, *more), limit, cursor)
        return Page([_load(row) for row in found.items], found.next_cursor)

    def conversations(self, limit: int, cursor: int | None, **having: str | None) -> Page[Session]:
        """Like `page`, but only those in which no task has or had a part, or was drafted."""
        by_task = or_(runs.c.task_id.is_not(None), runs.c.about.is_not(None))
        return self.page(
            limit,
            cursor,
            sessions.c.drafting.is_(None),
            ~exists().where(tasks.c.session_id == sessions.c.id),
            ~exists().where(runs.c.session_id == sessions.c.id, by_task),
            # What a deleted task said has lost its run.
            ~exists().where(entries.c.session_id == sessions.c.id, entries.c.run_id.is_(None)),
            no_tasks=True,
            **having,
        )


class SessionsWriter(SessionsReader):
    def add(self, session: Session) -> None:
        plain = {name: getattr(session, name) for name in _PLAIN}
        self._db.execute(_INSERT, {**plain, **_settings_columns(session.settings)})

    def reconfigure(self, session_id: str, settings: SessionSettings) -> None:
        self._db.execute(_UPDATE, {"session": session_id, **_settings_columns(settings)})

    def touch(self, session_id: str, now: datetime, *, archived: bool) -> None:
        times = {"updated_at": now, "archived_at": now if archived else None}
        self._db.execute(_UPDATE, {"session": session_id, **times})

    def keep_history(self, session_id: str, history: str) -> None:
        self._db.execute(_UPDATE, {"session": session_id, "history": history})

    def delete(self, **having: str) -> list[str]:
        """With their transcripts, goals and turns. A task's own runs stay. Gives their ids."""
        chosen = [sessions.c[name] == value for name, value in having.items()]
        theirs = runs.c.session_id.in_(select(sessions.c.id).where(*chosen))
        self._db.execute(delete(runs).where(theirs, runs.c.task_id.is_(None)))
        gone = list(self._db.execute(select(sessions.c.id).where(*chosen)).scalars())
        self._db.execute(delete(sessions).where(*chosen))
        return gone


def _settings_columns(settings: SessionSettings) -> dict[str, str | None]:
    whole = settings.model_dump_json(exclude_defaults=True)
    return {"profile": settings.profile, "drafting": settings.drafting, "spec": whole}


def _load(row: Any) -> Session:
    plain = {name: getattr(row, name) for name in _PLAIN}
    return Session(settings=SessionSettings.model_validate_json(row.spec), **plain)

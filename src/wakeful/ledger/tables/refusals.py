"""The refused hosts that wait for the owner to allow or dismiss them.

A task has one row for its runs and one for its checks, and a session has one. So however many hosts
an agent makes up, it buries no other task's refusal.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from wakeful.domain.connections import MOST_OF_EACH
from wakeful.domain.run import Run
from wakeful.domain.task import TaskStatus
from wakeful.ledger.schema import refusals, sessions, tasks
from wakeful.ledger.tables import Queries

Kind = Literal["run", "check"]

SESSIONS_WAIT = timedelta(days=7)
"""A conversation moves on without trying again, so no later turn shows that the need is over."""
_MOST_DISMISSED = 200
_THIS = (refusals.c.owner_id == bindparam("owner"), refusals.c.kind == bindparam("sort"))
_GET = select(refusals.c.hosts, refusals.c.dismissed).where(*_THIS)


@dataclass(frozen=True)
class Refusal:
    task_id: str | None
    session_id: str | None
    run_id: str | None
    """None if it was a check that was refused."""
    at: datetime
    hosts: list[str]


class RefusalsReader(Queries):
    def waiting(
        self, limit: int, now: datetime, agents: Collection[str] | None, *, with_sessions: bool
    ) -> tuple[list[Refusal], int]:
        """The latest refusals that wait for the owner, and how many there are."""
        of_task = select(tasks.c.id).where(
            tasks.c.id == refusals.c.task_id, tasks.c.status != TaskStatus.ARCHIVED
        )
        of_session = select(sessions.c.id).where(
            sessions.c.id == refusals.c.session_id, refusals.c.at > now - SESSIONS_WAIT
        )
        if agents is not None:
            of_task = of_task.where(tasks.c.agent_id.in_(agents))
            of_session = of_session.where(sessions.c.agent_id.in_(agents))
        shown = of_task.exists() | of_session.exists() if with_sessions else of_task.exists()
        found = self._open(shown, limit)
        if len(found) < limit:
            return found, len(found)
        count = select(func.count()).select_from(refusals).where(refusals.c.is_open, shown)
        return found, self._db.execute(count).scalar_one()

    def of_task(self, task_id: str) -> list[Refusal]:
        return self._open(refusals.c.task_id == task_id, None)

    def _open(self, which: ColumnElement[bool], limit: int | None) -> list[Refusal]:
        query = select(refusals).where(refusals.c.is_open, which).order_by(refusals.c.at.desc())
        return [
            Refusal(row.task_id, row.session_id, row.run_id, row.at, row.hosts)
            for row in self._db.execute(query.limit(limit))
        ]


class RefusalsWriter(RefusalsReader):
    def note_run(self, run: Run, now: datetime) -> None:
        """Only a task's run that succeeded shows that earlier hosts are no longer needed."""
        hosts = [it.host for it in run.connections if not it.allowed]
        whose = {"task_id": run.task_id} if run.task_id else {"session_id": run.session_id}
        owner_id, replaces = run.task_id or run.session_id, bool(run.task_id and run.succeeded)
        if owner_id and (hosts or replaces):
            self._note(owner_id, "run", hosts, replaces, {**whose, "run_id": run.id, "at": now})

    def note_check(self, task_id: str, hosts: Sequence[str], now: datetime) -> None:
        """Store a check's refused hosts, in place of those of the check before."""
        self._note(task_id, "check", hosts, True, {"task_id": task_id, "at": now})

    def close(self, owner_id: str, hosts: Collection[str] | None, *, dismiss: bool) -> bool:
        """Take these hosts, or all, off the list. Dismissed ones stay off when they recur."""
        changed = False
        for row in self._db.execute(select(refusals).where(refusals.c.owner_id == owner_id)).all():
            closed = [it for it in row.hosts if hosts is None or it in hosts]
            dismissed = [*row.dismissed, *closed][-_MOST_DISMISSED:] if dismiss else row.dismissed
            left = [it for it in row.hosts if it not in closed]
            self._update(owner_id, row.kind, left, {"dismissed": dismissed})
            changed |= bool(closed)
        return changed

    def _note(
        self, owner_id: str, kind: Kind, hosts: Sequence[str], replaces: bool, about: dict[str, Any]
    ) -> None:
        key = {"owner": owner_id, "sort": kind}
        if (row := self._db.execute(_GET, key).first()) is None:
            if hosts:
                new = {"owner_id": owner_id, "kind": kind, "dismissed": [], **about}
                self._db.execute(insert(refusals), new | _listing(hosts))
        elif hosts or row.dismissed:
            merged = dict.fromkeys([*hosts, *([] if replaces else row.hosts)])
            self._update(owner_id, kind, [it for it in merged if it not in row.dismissed], about)
        else:
            self._db.execute(delete(refusals).where(*_THIS), key)

    def _update(self, owner_id: str, kind: Kind, hosts: list[str], more: dict[str, Any]) -> None:
        values = {"owner": owner_id, "sort": kind, **_listing(hosts), **more}
        self._db.execute(update(refusals).where(*_THIS), values)


def _listing(hosts: Sequence[str]) -> dict[str, Any]:
    return {"hosts": list(hosts[:MOST_OF_EACH]), "is_open": bool(hosts)}

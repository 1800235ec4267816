"""What waits for the owner's attention: tasks' results and troubles, and refused hosts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from wakeful.domain.connections import MOST_OF_EACH
from wakeful.domain.run import Run
from wakeful.domain.task import TaskStatus
from wakeful.ledger.schema import news, refusals, runs, sessions, tasks
from wakeful.ledger.tables import Queries

Kind = Literal["result", "trouble"]

_OF_TASK = (news.c.task_id == bindparam("task"), news.c.kind == bindparam("sort"))
_RENEW = update(news).where(*_OF_TASK).values(unseen=news.c.unseen + 1)
_INSERT = insert(news)
_FORGET = delete(news).where(*_OF_TASK)
_OPENING = 1000


@dataclass(frozen=True)
class Item:
    task_id: str
    name: str
    run_id: str
    at: datetime
    unseen: int
    status: str
    text: str
    """How the error, the failure's summary or the output begins."""
    code: str | None


class NewsReader(Queries):
    """Each task's latest result and latest trouble, and how many of them are unseen.

    It is one row for each task and kind, so a task that speaks each minute buries no other.
    """

    def is_unread(self, run_id: str) -> bool:
        which = (news.c.run_id == run_id, news.c.kind == "result", news.c.is_new)
        return self._db.execute(select(news.c.task_id).where(*which)).first() is not None

    def latest(self, kind: Kind, limit: int, agents: Collection[str] | None) -> list[Item]:
        """The unseen first."""
        texts = [runs.c.error_message, runs.c.result_summary] * (kind == "trouble")
        query = select(
            *(news.c.task_id, tasks.c.name, news.c.run_id, news.c.at, news.c.unseen, runs.c.status),
            func.substr(func.coalesce(*texts, runs.c.output, ""), 1, _OPENING),
            runs.c.error_code,
            runs.c.error_wording,
        )
        query = query.join_from(news, tasks).join(runs, runs.c.id == news.c.run_id)
        query = query.where(news.c.kind == kind, *_shown(kind, agents, few=True))
        query = query.order_by(news.c.is_new.desc(), news.c.at.desc()).limit(limit)
        items = ((Item(*row[:-1]), row.error_wording) for row in self._db.execute(query))
        return [replace(it, text=wording) if wording == it.text else it for it, wording in items]

    def count_unseen(self, kind: Kind, agents: Collection[str] | None) -> int:
        """How many tasks have any."""
        query = select(func.count()).select_from(news).where(news.c.kind == kind, news.c.is_new)
        return self._db.execute(
            query.where(*_shown(kind, agents, few=kind == "trouble"))
        ).scalar_one()


class NewsWriter(NewsReader):
    def add(self, kind: Kind, run: Run, now: datetime) -> None:
        latest = {"run_id": run.id, "at": now, "is_new": True}
        if not self._db.execute(_RENEW, {"task": run.task_id, "sort": kind, **latest}).rowcount:
            self._db.execute(_INSERT, {"task_id": run.task_id, "kind": kind, "unseen": 1, **latest})

    def point_trouble_at(self, task_id: str, run_id: str) -> None:
        """Show another run's failure in place of the latest one's."""
        values = {"task": task_id, "sort": "trouble", "run_id": run_id, "unseen": 1}
        self._db.execute(update(news).where(*_OF_TASK), values)

    def end_trouble(self, task_id: str) -> bool:
        return self._db.execute(_FORGET, {"task": task_id, "sort": "trouble"}).rowcount > 0

    def mark_read(self, task_id: str | None) -> bool:
        unread = update(news).where(news.c.kind == "result", news.c.is_new)
        unread = unread.where(news.c.task_id == task_id) if task_id else unread
        return self._db.execute(unread.values(unseen=0, is_new=False)).rowcount > 0


def _shown(kind: Kind, agents: Collection[str] | None, *, few: bool) -> list[ColumnElement[bool]]:
    """Conditions for the news that is shown. With `few`, they look up each row's task."""
    ids = select(tasks.c.id).correlate_except(tasks)
    # That a task is blocked says more than its last failure does.
    statuses = [TaskStatus.ARCHIVED, *[TaskStatus.BLOCKED] * (kind == "trouble")]
    hidden = ids.where(tasks.c.status.in_(statuses))
    its_own = hidden.where(tasks.c.id == news.c.task_id)
    kept: list[ColumnElement[bool]] = [~its_own.exists() if few else news.c.task_id.not_in(hidden)]
    if agents is not None:
        kept.append(news.c.task_id.in_(ids.where(tasks.c.agent_id.in_(agents))))
    return kept


_RefusedIn = Literal["run", "check"]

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
    """The refused hosts that wait for the owner to allow or dismiss them.

    A task has one row for its runs and one for its checks, and a session has one. So however many
    hosts an agent makes up, it buries no other task's refusal.
    """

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
        self,
        owner_id: str,
        kind: _RefusedIn,
        hosts: Sequence[str],
        replaces: bool,
        about: dict[str, Any],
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

    def _update(
        self, owner_id: str, kind: _RefusedIn, hosts: list[str], more: dict[str, Any]
    ) -> None:
        values = {"owner": owner_id, "sort": kind, **_listing(hosts), **more}
        self._db.execute(update(refusals).where(*_THIS), values)


def _listing(hosts: Sequence[str]) -> dict[str, Any]:
    return {"hosts": list(hosts[:MOST_OF_EACH]), "is_open": bool(hosts)}

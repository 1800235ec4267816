"""Each task's latest result and latest trouble, and how many of them the owner has not seen.

It is one row for each task and kind, so a task that speaks each minute buries no other.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from wakeful.domain.run import Run
from wakeful.domain.task import TaskStatus
from wakeful.ledger.schema import news, runs, tasks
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

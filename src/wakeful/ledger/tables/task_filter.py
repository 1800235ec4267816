"""The conditions that choose which tasks a list shows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, column, func, or_, select

from wakeful.domain.run import RunStatus
from wakeful.domain.task import TaskStatus
from wakeful.ledger.columns import AnyText
from wakeful.ledger.schema import (
    has_shortcuts,
    news,
    runs,
    task_counts,
    task_tags,
    task_trigrams,
    tasks,
)

IS_ENABLED = tasks.c.status + "" == TaskStatus.RUNNING
"""Most tasks are, so any other index is better. Adding "" keeps SQLite out of that of status."""
_COMMON = 1000
"""With text in more tasks than this, reading the newest first fills a page sooner."""
_TROUBLED = select(news.c.task_id).where(news.c.kind == "trouble")
_CHECK_FAILS = select(tasks.c.id).where(tasks.c.failing_since.is_not(None)).correlate(None)
_WAITS = select(runs.c.task_id).where(runs.c.status == RunStatus.WAITING).correlate(None)


@dataclass(frozen=True)
class Filter:
    status: TaskStatus | None = None
    tag: str | None = None
    text: str | None = None
    profile: str | None = None
    within: str | None = None
    """A folder, with all below it."""
    archived: bool = False
    agents: Collection[str] | None = None
    made_by: str | None = field(default=None, kw_only=True)
    channel: str | None = field(default=None, kw_only=True)
    failing: bool = field(default=False, kw_only=True)
    """Those whose latest run or latest check went wrong."""
    only_check_fails: bool = field(default=False, kw_only=True)
    """Those of the failing that no run of theirs gives away."""
    waiting: bool = field(default=False, kw_only=True)
    """Those with a run that is waiting."""
    slots_within: tuple[datetime, datetime] | None = field(default=None, kw_only=True)
    """Those that may have a slot, past or coming, from the one time to the other."""

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.slots_within is not None:
            start, end = self.slots_within
            had = (tasks.c.last_slot >= start) & (tasks.c.created_at < end)
            yield had | (tasks.c.next_slot < end)
        if self.status == TaskStatus.RUNNING and self.within is not None:
            yield IS_ENABLED
        else:
            yield from self.of_status(tasks.c.status)
        if self.tag is not None:
            yield tasks.c.id.in_(select(task_tags.c.task_id).where(task_tags.c.tag == self.tag))
        if self.text is not None:
            holds = tasks.c.search.contains(self.text.casefold(), autoescape=True)
            yield or_(holds, tasks.c.id == self.text)
        if self.failing:
            yield tasks.c.status != TaskStatus.BLOCKED
            yield tasks.c.id.in_(_TROUBLED.union_all(_CHECK_FAILS))
        if self.only_check_fails:
            yield tasks.c.id.in_(_CHECK_FAILS)
            yield ~_TROUBLED.where(news.c.task_id == tasks.c.id).exists()
        if self.waiting:
            yield tasks.c.id.in_(_WAITS)
        if self.made_by is not None:
            yield tasks.c.made_by == self.made_by
        if self.channel is not None:
            yield tasks.c.channels.contains(f" {self.channel} ", autoescape=True)
        if self.profile is not None:
            yield tasks.c.profile == self.profile
        if self.agents is not None:
            yield tasks.c.agent_id.in_(self.agents)
        if self.within is not None:
            yield self.holds(tasks.c.workspace)

    def of_status(self, status: ColumnElement[Any]) -> Iterator[ColumnElement[bool]]:
        if self.status is not None:
            yield status == self.status
        elif not self.archived:
            yield status != TaskStatus.ARCHIVED

    def holds(self, workspace: ColumnElement[Any]) -> ColumnElement[bool]:
        below = f"{self.within}/"  # Not LIKE, which ignores letter case on SQLite alone.
        return or_(workspace == self.within, func.substr(workspace, 1, len(below)) == below)

    def shortcuts(self, db: Connection) -> Iterator[ColumnElement[bool]]:
        """Redundant conditions that lead SQLite to an index."""
        if not has_shortcuts(db):
            return
        if self.text and (likely := _likely_to_hold(db, self.text)) is not None:
            yield tasks.c.seq.in_(likely)
        elif self.within is not None and self.tag is None and not (self.failing or self.waiting):
            folder = task_counts.c.workspace
            yield tasks.c.workspace.in_(select(folder).where(self.holds(folder)))


def _likely_to_hold(db: Connection, text: str) -> list[int] | None:
    """The tasks with this id, or with each three letters of the text. None if that says little."""
    folded = text.casefold()
    trigrams = dict.fromkeys(folded[at : at + 3] for at in range(len(folded) - 2))
    if not trigrams:
        return None
    every_one = " ".join('"{}"'.format(it.replace('"', '""')) for it in trigrams)
    holding = select(task_trigrams.c.rowid).where(
        column(task_trigrams.name, AnyText).match(every_one)
    )
    query = select(tasks.c.seq).where(tasks.c.id == text).union_all(holding)
    found = list(db.scalars(query.limit(_COMMON)))
    return found if len(found) < _COMMON else None


ANY = Filter()

"""Tasks, and the history of their status and schedule."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from wakeful.domain.schedule import Schedule
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.trigger_state import TriggerState
from wakeful.ledger.pages import Page, newest_first
from wakeful.ledger.schema import task_changes, task_tags, tasks
from wakeful.ledger.schema_browser import news

UNREADABLE = (
    "Its stored definition cannot be read. Give it a new one with `wakeful task update`, "
    "or delete it."
)

# Statements on the path from slot to run are built once: building costs more than running them.
_SELECT = select(*(column for column in tasks.c if column is not tasks.c.search))
_GET = _SELECT.where(tasks.c.id == bindparam("id"))
_DUE = _SELECT.where(tasks.c.due_at <= bindparam("now")).order_by(tasks.c.due_at)
_DUE = _DUE.limit(bindparam("limit"))
_SOONEST = _SELECT.where(tasks.c.lane == bindparam("lane"), tasks.c.due_at.is_not(None))
_SOONEST = _SOONEST.order_by(tasks.c.due_at).limit(1)
_FOLLOWING = _SELECT.where(tasks.c.after_task == bindparam("id"))
_CHECKING = select(tasks.c.id).where(tasks.c.check_slot.is_not(None)).order_by(tasks.c.check_slot)
_INSERT = insert(tasks)
_UPDATE = update(tasks).where(tasks.c.id == bindparam("task"))
_NOTE = insert(task_changes)


@dataclass(frozen=True)
class Change:
    """How a task stood from some time on."""

    at: datetime
    status: TaskStatus
    reason: str | None
    schedule: str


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
    failing: bool = field(default=False, kw_only=True)
    slots_within: tuple[datetime, datetime] | None = field(default=None, kw_only=True)
    """Those that may have a slot, past or coming, from the one time to the other."""

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.slots_within is not None:
            start, end = self.slots_within
            had = (tasks.c.last_slot >= start) & (tasks.c.created_at < end)
            yield had | (tasks.c.next_slot < end)
        if self.status is not None:
            yield tasks.c.status == self.status
        elif not self.archived:
            yield tasks.c.status != TaskStatus.ARCHIVED
        if self.tag is not None:
            yield tasks.c.id.in_(select(task_tags.c.task_id).where(task_tags.c.tag == self.tag))
        if self.text is not None:
            holds = tasks.c.search.contains(self.text.casefold(), autoescape=True)
            yield or_(holds, tasks.c.id == self.text)
        if self.failing:
            yield tasks.c.status != TaskStatus.BLOCKED
            yield tasks.c.id.in_(select(news.c.task_id).where(news.c.kind == "trouble"))
        if self.made_by is not None:
            yield tasks.c.made_by == self.made_by
        if self.profile is not None:
            yield tasks.c.profile == self.profile
        if self.agents is not None:
            yield tasks.c.agent_id.in_(self.agents)
        if self.within is not None:
            yield self.is_within()

    def is_within(self) -> ColumnElement[bool]:
        below = f"{self.within}/"  # Not LIKE, which ignores letter case on SQLite alone.
        return or_(
            tasks.c.workspace == self.within, func.substr(tasks.c.workspace, 1, len(below)) == below
        )


ANY = Filter()


class Tasks:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def add(self, task: Task) -> None:
        self._db.execute(_INSERT, {"id": task.id, **_state(task), **_definition(task.spec)})
        self._tag(task)

    def save(self, task: Task) -> None:
        self._db.execute(_UPDATE, {"task": task.id, **_state(task)})

    def redefine(self, task: Task) -> None:
        self._db.execute(_UPDATE, {"task": task.id, **_definition(task.spec)})
        self._db.execute(delete(task_tags).where(task_tags.c.task_id == task.id))
        self._tag(task)

    def delete(self, task_id: str) -> None:
        self._touched.add(task_id)
        self._db.execute(delete(tasks).where(tasks.c.id == task_id))

    def get(self, task_id: str) -> Task | None:
        row = self._db.execute(_GET, {"id": task_id}).first()
        return _load(row) if row else None

    def named(self, name: str) -> list[Task]:
        return [_load(r) for r in self._db.execute(_SELECT.where(tasks.c.name == name).limit(50))]

    def names(self, task_ids: list[str | None]) -> dict[str | None, str]:
        query = select(tasks.c.id, tasks.c.name).where(tasks.c.id.in_(task_ids))
        return {row.id: row.name for row in self._db.execute(query)}

    def due(self, now: datetime, limit: int) -> list[Task]:
        return [_load(row) for row in self._db.execute(_DUE, {"now": now, "limit": limit})]

    def soonest(self) -> list[tuple[datetime, Task]]:
        """The task that is due first among those that always wake a model, and among the rest."""
        rows = [self._db.execute(_SOONEST, {"lane": lane}).first() for lane in ("model", "other")]
        return [(row.due_at, _load(row)) for row in rows if row]

    def awaiting_check(self) -> list[str]:
        return list(self._db.execute(_CHECKING).scalars())

    def following(self, task_id: str) -> list[Task]:
        return [_load(row) for row in self._db.execute(_FOLLOWING, {"id": task_id})]

    def using_channel(self, name: str) -> list[Task]:
        query = _SELECT.where(tasks.c.channels.contains(f" {name} ", autoescape=True)).limit(20)
        return [_load(row) for row in self._db.execute(query)]

    def hurry_events(self, now: datetime) -> None:
        held = update(tasks).where(tasks.c.events_at > now, tasks.c.status == TaskStatus.RUNNING)
        self._db.execute(held.values(events_at=now, due_at=now))

    def woken_by_files(self) -> list[Task]:
        query = _SELECT.where(tasks.c.on_file.is_not(None), tasks.c.status == TaskStatus.RUNNING)
        return [_load(row) for row in self._db.execute(query)]

    def coming(self, limit: int) -> list[Task]:
        query = _SELECT.where(tasks.c.due_at.is_not(None)).order_by(tasks.c.due_at).limit(limit)
        return [_load(row) for row in self._db.execute(query)]

    def counts(self) -> dict[str, int]:
        query = select(tasks.c.status, func.count()).group_by(tasks.c.status)
        return dict(iter(self._db.execute(query)))

    def page(self, limit: int, cursor: int | None = None, which: Filter = ANY) -> Page[Task]:
        found = newest_first(self._db, _SELECT.where(*which.conditions()), limit, cursor)
        return Page([_load(row) for row in found.items], found.next_cursor)

    def count_elsewhere(self, which: Filter) -> int:
        """Those that only the filter's folder keeps out."""
        rest = replace(which, within=None).conditions()
        query = select(func.count()).select_from(tasks).where(*rest, ~which.is_within())
        return self._db.execute(query).scalar_one()

    def note_change(self, task: Task, now: datetime) -> None:
        self._touched.add(task.id)
        stands = {"status": task.status, "reason": task.reason}
        schedule = task.schedule.describe()
        self._db.execute(_NOTE, {"task_id": task.id, "at": now, "schedule": schedule, **stands})

    def standing_at(self, task_id: str, moment: datetime) -> Change | None:
        changes = task_changes.c
        row = self._db.execute(
            select(task_changes)
            .where(changes.task_id == task_id, changes.at <= moment)
            .order_by(changes.at.desc(), changes.seq.desc())
            .limit(1)
        ).first()
        return Change(row.at, TaskStatus(row.status), row.reason, row.schedule) if row else None

    def _tag(self, task: Task) -> None:
        if task.spec.tags:
            rows = [{"task_id": task.id, "tag": tag} for tag in task.spec.tags]
            self._db.execute(insert(task_tags), rows)


_STATE = (
    *("agent_id", "session_id", "made_by", "depth"),
    *("reason", "created_at", "updated_at", "anchor", "next_slot", "last_slot", "executions"),
    *("check_slot", "recheck_at", "events_at", "webhook_secret", "last_said", "approved"),
    *("lasting_faults", "passing_faults", "backoff_since", "backoff_until"),
)


def _state(task: Task) -> dict[str, Any]:
    state = {name: getattr(task, name) for name in (*_STATE, "status", "due_at")}
    if task.readable:  # A damaged row keeps what it had.
        state["state"] = task.state.model_dump_json() if task.spec.source else None
    return state


def _definition(spec: TaskSpec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "lane": "model" if spec.prompt is not None and spec.source is None else "other",
        "after_task": spec.after_task,
        "channels": f" {' '.join(spec.channels)} ",
        "profile": spec.profile,
        "workspace": spec.workspace,
        "on_file": spec.on_file,
        "spec": spec.model_dump_json(),
        # Folded here, since the databases disagree on letter case beyond ASCII.
        "search": f"{spec.name}\n{spec.action}".casefold(),
    }


def _load(row: Any) -> Task:
    state = {name: getattr(row, name) for name in ("id", *_STATE)}
    try:
        spec = TaskSpec.model_validate_json(row.spec)
        Schedule(spec, row.anchor)
        if row.state is not None:
            state["state"] = TriggerState.model_validate_json(row.state)
        return Task(spec=spec, status=TaskStatus(row.status), **state)
    except (ValueError, LookupError):
        # One damaged row must not hide the others, nor itself.
        state |= {"reason": UNREADABLE, "next_slot": None, "check_slot": None, "recheck_at": None}
        status = TaskStatus.ARCHIVED if row.status == TaskStatus.ARCHIVED else TaskStatus.BLOCKED
        return Task(spec=TaskSpec(name=row.name), status=status, readable=False, **state)

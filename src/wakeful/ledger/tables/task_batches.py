"""Many tasks at once, and the file or job that each applied or imported task came from.

A batch's rows are made before its transaction, since the one writer also starts runs.

"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, text, update

from wakeful.domain.ids import digest
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.types import in_batches
from wakeful.ledger.columns import AnyText
from wakeful.ledger.schema import has_shortcuts, task_changes, task_sources, task_tags, tasks
from wakeful.ledger.tables import Page, Queries
from wakeful.ledger.tables.tasks import SELECT_TASKS, definition_columns, load_task, state_columns

# SQLite writes its text index out after each statement, so these change a whole part in one.
_ADD = insert(tasks).returning(tasks.c.seq)  # Without RETURNING, each row has a statement.
_REWORD = text("UPDATE tasks SET search = value FROM json_each(:texts) WHERE tasks.id = key")
_REWORD = _REWORD.bindparams(bindparam("texts", type_=AnyText))


@dataclass(frozen=True)
class TaskRows:
    """All that the ledger keeps of a task's creation or change."""

    id: str
    task: dict[str, Any]
    tags: list[str]
    change: dict[str, Any]

    @classmethod
    def of(cls, task: Task, now: datetime) -> Self:
        stands = {"status": task.status, "reason": task.reason}
        change = {"task_id": task.id, "at": now, "schedule": task.schedule.describe(), **stands}
        return cls(
            task.id, state_columns(task) | definition_columns(task.spec), task.spec.tags, change
        )


@dataclass(frozen=True)
class Seen:
    task: Task
    stamp: int
    """It differs once anything about the task has changed."""


def spec_digest(spec: TaskSpec) -> str:
    """The `Provenance.spec_digest` that this spec will have once it is stored."""
    return digest(spec.model_dump_json())


class TaskBatchesReader(Queries):
    def get(self, task_ids: Iterable[str]) -> dict[str, Seen]:
        return {row.id: Seen(load_task(row), _stamp(row)) for row in self._rows(task_ids)}

    def stamps(self, task_ids: Iterable[str]) -> dict[str, int]:
        return {row.id: _stamp(row) for row in self._rows(task_ids)}

    def ids_named(self, names: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for part in in_batches(names):
            query = select(tasks.c.name, tasks.c.id).where(tasks.c.name.in_(part))
            for name, task_id in self._db.execute(query):
                found.setdefault(name, []).append(task_id)
        return found

    def oldest_lacks(self, key: str) -> bool:
        """Whether the oldest task's spec was stored before specs had this key."""
        return bool(self._db.execute(select(_lacks(key)).order_by(tasks.c.seq).limit(1)).scalar())

    def lacking(self, key: str, limit: int, cursor: int | None) -> Page[Task]:
        return self._page(SELECT_TASKS.where(_lacks(key)), limit, cursor, load_task)

    def _rows(self, task_ids: Iterable[str]) -> Iterable[Any]:
        for part in in_batches(task_ids):
            yield from self._db.execute(SELECT_TASKS.where(tasks.c.id.in_(part)))


class TaskBatchesWriter(TaskBatchesReader):
    def restate(self, batch: Iterable[Task]) -> None:
        """Store specs whose changes affect no other column."""
        if rows := [{"task": it.id, "spec": it.spec.model_dump_json()} for it in batch]:
            self._db.execute(update(tasks).where(tasks.c.id == bindparam("task")), rows)

    def add(self, batch: Iterable[TaskRows]) -> None:
        for part in in_batches(batch):
            self._db.execute(_ADD, [{"id": it.id, **it.task} for it in part])
            self._note(part)

    def replace(self, batch: Iterable[TaskRows]) -> None:
        overwrite = update(tasks).where(tasks.c.id == bindparam("task"))
        for part in in_batches(batch):
            ids = [it.id for it in part]
            if has_shortcuts(self._db):
                texts = {it.id: it.task["search"] for it in part}
                self._db.execute(_REWORD, {"texts": json.dumps(texts, ensure_ascii=False)})
            self._db.execute(overwrite, [{"task": it.id, **it.task} for it in part])
            self._db.execute(delete(task_tags).where(task_tags.c.task_id.in_(ids)))
            self._note(part)

    def _note(self, batch: Collection[TaskRows]) -> None:
        self._touched.update(it.id for it in batch)
        self._db.execute(insert(task_changes), [it.change for it in batch])
        if tags := [{"task_id": it.id, "tag": tag} for it in batch for tag in it.tags]:
            self._db.execute(insert(task_tags), tags)


def _lacks(key: str) -> ColumnElement[bool]:
    return ~tasks.c.spec.contains(f'"{key}":')


def _stamp(row: Iterable[object]) -> int:
    return hash(tuple(repr(it) if isinstance(it, dict | list) else it for it in row))


_COLUMNS = task_sources.c
_FORGET = delete(task_sources).where(
    _COLUMNS.source == bindparam("from"), _COLUMNS.key == bindparam("named")
)


@dataclass(frozen=True)
class Provenance:
    source: str
    """A task file's absolute path, or an importer's own name for a place, such as `hermes`."""
    key: str
    task_id: str
    memo: dict[str, Any] = field(default_factory=dict)
    """Whatever the source wants to remember until the next time."""
    status: TaskStatus | None = None
    """As it is read: the task's status, or None if it has been deleted."""
    spec_digest: str | None = None


class ProvenanceReader(Queries):
    def of(self, source: str, keys: Iterable[str] | None = None) -> dict[str, Provenance]:
        """By key: all of a source's, or those with these keys."""
        ours = _COLUMNS.source == source
        asked = [ours] if keys is None else [ours & _COLUMNS.key.in_(it) for it in in_batches(keys)]
        return {it.key: it for condition in asked for it in self._where(condition)}

    def below(self, path: str) -> list[Provenance]:
        """Those of a file, or of all the files in a folder."""
        folder = f"{path.rstrip('/')}/"  # Not LIKE, which ignores letter case on SQLite alone.
        within = func.substr(_COLUMNS.source, 1, len(folder)) == folder
        return self._where(within | (_COLUMNS.source == path))

    def of_tasks(self, task_ids: Iterable[str]) -> list[Provenance]:
        return [
            it for part in in_batches(task_ids) for it in self._where(_COLUMNS.task_id.in_(part))
        ]

    def _where(self, condition: ColumnElement[bool]) -> list[Provenance]:
        query = select(task_sources, tasks.c.status, tasks.c.spec).where(condition)
        query = query.outerjoin(tasks, tasks.c.id == _COLUMNS.task_id)
        return [
            Provenance(
                source, key, task_id, memo, status and TaskStatus(status), spec and digest(spec)
            )
            for source, key, task_id, memo, status, spec in self._db.execute(query)
        ]


class ProvenanceWriter(ProvenanceReader):
    def add(self, provenances: Iterable[Provenance]) -> None:
        names = _COLUMNS.keys()
        for part in in_batches(provenances):
            rows = [{name: getattr(it, name) for name in names} for it in part]
            self._db.execute(insert(task_sources), rows)

    def forget(self, provenances: Iterable[Provenance]) -> None:
        for part in in_batches({(it.source, it.key) for it in provenances}):
            self._db.execute(_FORGET, [{"from": source, "named": key} for source, key in part])

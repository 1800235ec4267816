"""Which file or job each applied or imported task came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select

from wakeful.domain.ids import digest
from wakeful.domain.task import TaskStatus
from wakeful.domain.types import in_batches
from wakeful.ledger.schema import task_sources, tasks
from wakeful.ledger.tables import Queries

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

"""The slots of checked tasks that made no run. A month of quiet checks is one row."""

from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from wakeful.domain.trigger_state import CheckSpan
from wakeful.ledger.schema.runs import checks
from wakeful.ledger.tables import Queries

_OF_TASK = select(checks).where(checks.c.task_id == bindparam("task_id"))
_UP_TO = _OF_TASK.where(checks.c.first <= bindparam("at")).order_by(checks.c.first.desc()).limit(1)
_AFTER = _OF_TASK.where(checks.c.first > bindparam("at")).order_by(checks.c.first).limit(1)
_INSERT = insert(checks)
_UPDATE = update(checks).where(
    checks.c.task_id == bindparam("task"), checks.c.first == bindparam("slot")
)


class ChecksReader(Queries):
    def up_to(self, task_id: str, moment: datetime) -> CheckSpan | None:
        return self._one(_UP_TO, task_id, moment)

    def after(self, task_id: str, moment: datetime) -> CheckSpan | None:
        return self._one(_AFTER, task_id, moment)

    def _one(self, query: Any, task_id: str, moment: datetime) -> CheckSpan | None:
        row = self._db.execute(query, {"task_id": task_id, "at": moment}).mappings().first()
        return CheckSpan(**row) if row else None


class ChecksWriter(ChecksReader):
    def add(self, span: CheckSpan) -> None:
        self._touched.add(f"check_{span.task_id}")
        self._db.execute(_INSERT, vars(span))

    def extend(self, span: CheckSpan, by: CheckSpan) -> None:
        self._touched.add(f"check_{span.task_id}")
        grown = {"through": by.through, "count": span.count + by.count, "message": by.message}
        self._db.execute(_UPDATE, {"task": span.task_id, "slot": span.first, **grown})

    def forget(self, task_id: str, after: datetime) -> None:
        self._db.execute(delete(checks).where(checks.c.task_id == task_id, checks.c.first > after))

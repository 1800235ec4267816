"""What a task's owner has really been told. Trials, failures and rejected drafts do not count."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, exists, func, select

from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.run import Run
from wakeful.ledger.schema.deliveries import deliveries
from wakeful.ledger.schema.runs import runs
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.runs import BRIEF, load_run

# One that is on its way counts, or the next run would queue the same news behind it.
_UNTOLD = (
    *(DeliveryStatus.HELD, DeliveryStatus.FAILED),
    *(DeliveryStatus.SUPPRESSED, DeliveryStatus.REJECTED),
)
_ITS_RESULT = (deliveries.c.run_id == runs.c.id, deliveries.c.kind == "result")
# A task with no channel is read in its runs.
_NO_CHANNEL = ~exists().where(*_ITS_RESULT)
_OF_TASK = runs.c.task_id == bindparam("task")
_STANDS = exists().where(*_ITS_RESULT, deliveries.c.status != DeliveryStatus.REJECTED)
_LAST_SUCCESS = BRIEF.where(_OF_TASK, runs.c.spoke == bindparam("spoke"), _NO_CHANNEL | _STANDS)
_LAST_SUCCESS = _LAST_SUCCESS.order_by(runs.c.seq.desc()).limit(1)
_REACHED = (*_ITS_RESULT, *(deliveries.c.status != status for status in _UNTOLD))
_EDITED = select(deliveries.c.text).where(*_REACHED, deliveries.c.edited).limit(1)
_TEXT = func.coalesce(_EDITED.scalar_subquery(), runs.c.output, "")
_SENT = select(runs.c.id, runs.c.finished_at, func.substr(_TEXT, 1, bindparam("longest")))
_SENT = _SENT.where(_OF_TASK, runs.c.spoke == bindparam("spoke"))
_SENT = _SENT.where(_NO_CHANNEL | exists().where(*_REACHED))
_SENT = _SENT.order_by(runs.c.seq.desc()).limit(bindparam("most"))


@dataclass(frozen=True)
class Sent:
    run_id: str
    at: datetime
    text: str


class ToldReader(Queries):
    def last_success(self, task_id: str) -> Run | None:
        """Quiet runs count. Two look-ups, since the index holds those apart from the others."""
        asked = ({"task": task_id, "spoke": spoke} for spoke in (True, False))
        rows = [row for values in asked for row in self._db.execute(_LAST_SUCCESS, values)]
        return load_run(max(rows, key=lambda row: row.seq)) if rows else None

    def successes(self, task_id: str, most: int) -> list[tuple[str, bool]]:
        """The latest, each with whether it is from before connections were recorded."""
        query = select(runs.c.seq, runs.c.id, runs.c.connections.is_(None).label("older"))
        query = query.where(_OF_TASK, runs.c.spoke == bindparam("spoke"))
        query = query.order_by(runs.c.seq.desc()).limit(most)
        asked = ({"task": task_id, "spoke": spoke} for spoke in (True, False))
        rows = [row for values in asked for row in self._db.execute(query, values)]
        return [(row.id, row.older) for row in sorted(rows, key=lambda row: -row.seq)[:most]]

    def results(self, task_id: str, most: int, longest: int) -> list[Sent]:
        """Newest first, each as it was approved, and cut to `longest` characters."""
        values = {"task": task_id, "spoke": True, "most": most, "longest": longest}
        return [Sent(*row) for row in self._db.execute(_SENT, values)]

"""When a task's webhook last refused something, for each reason."""

from datetime import datetime

from sqlalchemy import ColumnElement, delete, select

from wakeful.ledger.schema.deliveries import streaks
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.deliveries import StreaksWriter

_SUBJECT = "refused webhook "


class RefusedWebhooksReader(Queries):
    """Each reason is a streak whose code is the time, so no sender can add more rows."""

    def since(self, task_id: str, moment: datetime) -> dict[str, datetime]:
        rows = self._db.execute(select(streaks).where(_of(task_id)).order_by(streaks.c.subject))
        latest = {it.subject.rpartition(" ")[2]: datetime.fromisoformat(it.code) for it in rows}
        return {reason: at for reason, at in latest.items() if at > moment}


class RefusedWebhooksWriter(RefusedWebhooksReader):
    def note(self, task_id: str, reason: str, now: datetime) -> None:
        StreaksWriter(self._db, self._touched).renew(
            f"{_SUBJECT}{task_id} {reason}", now.isoformat(), task_id
        )

    def forget(self, task_id: str) -> None:
        self._db.execute(delete(streaks).where(_of(task_id)))


def _of(task_id: str) -> ColumnElement[bool]:
    return (streaks.c.task_id == task_id) & streaks.c.subject.startswith(_SUBJECT)

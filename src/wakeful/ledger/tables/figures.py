"""What metrics, `doctor` and `restore` ask of the ledger as a whole."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import func, or_, select

from wakeful.domain.goal import GoalStatus
from wakeful.domain.run import RunStatus
from wakeful.ledger.schema.runs import runs
from wakeful.ledger.schema.sessions import goals
from wakeful.ledger.schema.tasks import tasks, uptime
from wakeful.ledger.tables import Queries

_COUNTED = select(
    *runs.c["seq", "id", "task_id", "cause", "status", "result_status", "count", "through"],
    *runs.c["scheduled_at", "started_at", "finished_at", "model"],
    *runs.c["input_tokens", "output_tokens", "cost_usd"],
)


class FiguresReader(Queries):
    def runs_after(self, seq: int, since: datetime, limit: int) -> Sequence[Any]:
        """Oldest first, leaving out those that ended before `since`."""
        recent = or_(runs.c.finished_at.is_(None), runs.c.finished_at >= since)
        query = _COUNTED.where(runs.c.seq > seq, recent).order_by(runs.c.seq).limit(limit)
        return self._db.execute(query).all()

    def runs_among(self, run_ids: Collection[str]) -> Sequence[Any]:
        return self._db.execute(_COUNTED.where(runs.c.id.in_(run_ids))).all()

    def newest_run(self) -> int:
        return self._db.execute(select(func.max(runs.c.seq))).scalar() or 0

    def queued_since(self) -> datetime | None:
        oldest = select(func.min(runs.c.scheduled_at)).where(runs.c.status == RunStatus.QUEUED)
        return self._db.execute(oldest).scalar()

    def last_awake(self) -> datetime | None:
        return self._db.execute(select(func.max(uptime.c.seen_at))).scalar()

    def queued_runs(self) -> Sequence[str]:
        query = select(runs.c.id).where(runs.c.status == RunStatus.QUEUED)
        return self._db.execute(query).scalars().all()

    def sessions_with_active_goals(self) -> Sequence[str]:
        query = select(goals.c.session_id).where(goals.c.status == GoalStatus.ACTIVE)
        return self._db.execute(query).scalars().all()

    def first_unclaimed_slot(self) -> datetime | None:
        return self._db.execute(select(func.min(tasks.c.next_slot))).scalar()

"""Evidence: waiting for a task's next run, or handed to a run."""

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from wakeful.domain.evidence import Evidence
from wakeful.domain.run import Cause
from wakeful.domain.trigger import Checkpoint
from wakeful.ledger.schema.runs import events, file_baselines

BASELINES = "baselines"
"""What to watch in order to hear of a task's new baseline."""

_WAITS = (events.c.task_id == bindparam("task"), events.c.run_id.is_(None))
_WAITING = select(events.c.seq, events.c.size).where(*_WAITS).order_by(events.c.seq)
_WAKING = select(events.c.cause).where(*_WAITS, events.c.wakes).order_by(events.c.seq).limit(1)
_OF_RUN = (
    select(events.c.evidence).where(events.c.run_id == bindparam("run")).order_by(events.c.seq)
)
_HAND = update(events).where(*_WAITS, events.c.seq <= bindparam("through"))
_KNOWN = select(events.c.seq).where(
    events.c.task_id == bindparam("task"), events.c.key == bindparam("sent_as")
)
_INSERT = insert(events)


class Events:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def add(
        self,
        task_id: str,
        cause: Cause,
        evidence: Evidence,
        *,
        key: str | None = None,
        wakes: bool = True,
        run_id: str | None = None,
    ) -> None:
        """`key` is the sender's own id for it, which is unique to the task."""
        text = evidence.model_dump_json(include=set(Evidence.model_fields))
        row = {"task_id": task_id, "cause": cause, "key": key, "wakes": wakes, "run_id": run_id}
        self._db.execute(_INSERT, {**row, "size": len(text), "evidence": text})

    def knows(self, task_id: str, key: str) -> bool:
        return self._db.execute(_KNOWN, {"task": task_id, "sent_as": key}).first() is not None

    def waiting(self, task_id: str) -> list[tuple[int, int]]:
        """Each one's number and size, oldest first."""
        return [(row.seq, row.size) for row in self._db.execute(_WAITING, {"task": task_id})]

    def waiting_counts(self, task_ids: list[str]) -> dict[str, int]:
        query = select(events.c.task_id, func.count()).group_by(events.c.task_id)
        waits = query.where(events.c.task_id.in_(task_ids), events.c.run_id.is_(None))
        return dict(iter(self._db.execute(waits)))

    def waking_cause(self, task_id: str) -> Cause | None:
        cause = self._db.execute(_WAKING, {"task": task_id}).scalar()
        return Cause(cause) if cause else None

    def hand_over(self, task_id: str, run_id: str, through: int) -> None:
        self._db.execute(_HAND, {"task": task_id, "through": through, "run_id": run_id})

    def put_back(self, run_id: str) -> None:
        """Let a run's events wait for the next run."""
        theirs = update(events).where(events.c.run_id == run_id, events.c.cause != Cause.DETECTOR)
        self._db.execute(theirs.values(run_id=None))

    def copy(self, from_run: str, to_run: str) -> None:
        for row in self._db.execute(
            select(events).where(events.c.run_id == from_run).order_by(events.c.seq)
        ).all():
            evidence = Evidence.model_validate_json(row.evidence)
            self.add(row.task_id, row.cause, evidence, run_id=to_run)

    def baseline(self, task_id: str) -> Checkpoint | None:
        """How the files of a task with --on-file last stood."""
        query = select(file_baselines.c.baseline).where(file_baselines.c.task_id == task_id)
        text = self._db.execute(query).scalar()
        return Checkpoint.model_validate_json(text) if text else None

    def with_baseline(self) -> set[str]:
        return set(self._db.scalars(select(file_baselines.c.task_id)))

    def set_baseline(self, task_id: str, baseline: Checkpoint | None) -> None:
        self._db.execute(delete(file_baselines).where(file_baselines.c.task_id == task_id))
        if baseline is not None:
            row = {"task_id": task_id, "baseline": baseline.model_dump_json()}
            self._db.execute(insert(file_baselines), row)
            self._touched.add(BASELINES)

    def of_run(self, run_id: str) -> list[Evidence]:
        texts = self._db.execute(_OF_RUN, {"run": run_id}).scalars().all()
        return [Evidence.model_validate_json(text) for text in texts]

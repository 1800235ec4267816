"""The reviews: which tasks they are, what they have not read yet, and what they changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import delete, exists, func, insert, select, update

from wakeful.domain.review import RECENT, ReviewChange
from wakeful.domain.run import LIVE
from wakeful.domain.task import Task
from wakeful.ledger.schema import (
    changes,
    entries,
    outsider_runs,
    records,
    review_changes,
    reviews,
    runs,
    sessions,
)
from wakeful.ledger.schema import review_marks as marks
from wakeful.ledger.tables import Page, Queries

_NOT_A_REVIEWS = ~exists().where(reviews.c.task_id == sessions.c.task_id)


@dataclass(frozen=True)
class Unread:
    id: str
    after: int
    """The session's last entry that was reviewed."""


class ReviewsReader(Queries):
    def of_profile(self, profile: str) -> dict[str, str]:
        """The task of each kind that has ever been turned on."""
        query = select(reviews.c.kind, reviews.c.task_id).where(reviews.c.profile == profile)
        return dict(iter(self._db.execute(query)))

    def task_ids(self) -> list[str]:
        return list(self._db.scalars(select(reviews.c.task_id)))

    def other_sessions(self, profile: str, limit: int) -> list[str]:
        query = select(sessions.c.id).where(sessions.c.profile == profile, _NOT_A_REVIEWS)
        return list(self._db.scalars(query.limit(limit)))

    def unread_sessions(self, task: Task, now: datetime, limit: int) -> list[Unread]:
        """People's first, then each task's latest, so that one busy task cannot crowd them out."""
        since, its_runs = now - RECENT, runs.c.session_id == sessions.c.id
        after = func.coalesce(marks.c.through, 0)
        turn = func.row_number().over(
            partition_by=func.coalesce(sessions.c.task_id, sessions.c.id),
            order_by=(sessions.c.updated_at.desc(), sessions.c.seq.desc()),
        )
        query = (
            select(sessions.c.id, after)
            .outerjoin(marks, (marks.c.task_id == task.id) & (marks.c.subject == sessions.c.id))
            .where(
                sessions.c.profile == task.spec.profile,
                sessions.c.updated_at >= since,
                _NOT_A_REVIEWS,
                ~sessions.c.spec.contains('"outsider":true'),
                ~exists().where(its_runs, outsider_runs.c.run_id == runs.c.id),
                ~exists().where(its_runs, runs.c.status.in_(LIVE)),
                exists().where(
                    entries.c.session_id == sessions.c.id,
                    entries.c.seq > after,
                    entries.c.at >= since,
                ),
            )
            .order_by(turn, sessions.c.task_id.is_not(None), sessions.c.updated_at.desc())
        )
        return [Unread(*row) for row in self._db.execute(query.limit(limit))]

    def unread_records(self, task: Task, now: datetime, limit: int) -> list[str]:
        """Only the owner's, and only those that have words."""
        query = select(records.c.id).where(
            records.c.created_at >= now - RECENT,
            (records.c.text != "") | (records.c.transcript != ""),
            exists().where(
                changes.c.subject == records.c.id,
                changes.c.operation == "record create",
                changes.c.actor == "owner",
            ),
            ~exists().where(marks.c.task_id == task.id, marks.c.subject == records.c.id),
        )
        return list(self._db.scalars(query.order_by(records.c.seq.desc()).limit(limit)))

    def change(self, change_id: str) -> ReviewChange | None:
        body = self._db.scalar(select(review_changes.c.body).filter_by(id=change_id))
        return ReviewChange.model_validate(body) if body else None

    def changes_by(self, run_id: str) -> int:
        query = select(func.count()).where(review_changes.c.run_id == run_id)
        return self._db.execute(query).scalar_one()

    def changes(
        self, task_ids: Collection[str], limit: int, cursor: int | None = None
    ) -> Page[ReviewChange]:
        query = select(review_changes).where(review_changes.c.task_id.in_(task_ids))
        return self._page(query, limit, cursor, lambda row: ReviewChange.model_validate(row.body))


class ReviewsWriter(ReviewsReader):
    def add(self, task: Task) -> None:
        row = {"profile": task.spec.profile, "kind": task.spec.review, "task_id": task.id}
        self._db.execute(insert(reviews), row)

    def note_outsider(self, run_id: str) -> None:
        self._db.execute(delete(outsider_runs).where(outsider_runs.c.run_id == run_id))
        self._db.execute(insert(outsider_runs), {"run_id": run_id})

    def mark_read(self, task_id: str, through: Mapping[str, int], now: datetime) -> None:
        """A mark is dropped once all that it covers is too old to be reviewed."""
        spent = marks.c.subject.in_(through) | (marks.c.at < now - RECENT)
        self._db.execute(delete(marks).where(marks.c.task_id == task_id, spent))
        rows = [{"subject": subject, "through": entry} for subject, entry in through.items()]
        self._db.execute(insert(marks).values(task_id=task_id, at=now), rows)

    def note(self, task_id: str, change: ReviewChange) -> None:
        row = {"id": change.id, "task_id": task_id, "run_id": change.run_id, **_body(change)}
        self._db.execute(insert(review_changes), row)
        self._touched.add(change.id)

    def save(self, change: ReviewChange) -> None:
        this = update(review_changes).where(review_changes.c.id == change.id)
        self._db.execute(this.values(_body(change)))

    def withdraw(self, change: ReviewChange) -> None:
        self._db.execute(delete(review_changes).where(review_changes.c.id == change.id))


def _body(change: ReviewChange) -> dict[str, Any]:
    return {"body": change.model_dump(mode="json")}

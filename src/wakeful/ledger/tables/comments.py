"""Tasks' timelines."""

from typing import Any

from sqlalchemy import bindparam, insert, select, update

from wakeful.domain.comment import Comment
from wakeful.ledger.schema.sessions import comments
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.pages import Page, newest_first

_WAITING = select(comments).where(
    comments.c.task_id == bindparam("task"), comments.c.run_id.is_(None)
)
_WAITING = _WAITING.order_by(comments.c.seq).limit(20)


class CommentsReader(Queries):
    def get(self, comment_id: str) -> Comment | None:
        row = self._db.execute(select(comments).where(comments.c.id == comment_id)).first()
        return _load(row) if row else None

    def waiting(self, task_id: str) -> list[Comment]:
        return [_load(row) for row in self._db.execute(_WAITING, {"task": task_id})]

    def page(self, task_id: str, limit: int, cursor: int | None) -> Page[Comment]:
        query = select(comments).where(comments.c.task_id == task_id)
        found = newest_first(self._db, query, limit, cursor)
        return Page([_load(row) for row in found.items], found.next_cursor)


class CommentsWriter(CommentsReader):
    def add(self, comment: Comment) -> None:
        self._db.execute(insert(comments), dict(comment))

    def mark_given(self, comment_ids: list[str], run_id: str, session_id: str | None) -> None:
        given = update(comments).where(comments.c.id.in_(comment_ids))
        self._db.execute(given.values(run_id=run_id, session_id=session_id))

    def put_back(self, run_id: str) -> None:
        """Its turn reached no model, so it waits for the task's next run."""
        unheard = update(comments).where(comments.c.run_id == run_id)
        self._db.execute(unheard.values(run_id=None, session_id=None))


def _load(row: Any) -> Comment:
    return Comment(**{name: getattr(row, name) for name in Comment.model_fields})

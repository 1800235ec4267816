"""Goals."""

from sqlalchemy import bindparam, insert, select, update

from wakeful.domain.goal import OPEN, Goal
from wakeful.ledger.schema.sessions import goals
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.pages import Page, newest_first

_OPEN_IN = select(goals.c.body).where(goals.c.open_in == bindparam("session"))


class GoalsReader(Queries):
    def get(self, goal_id: str) -> Goal | None:
        return _load(self._db.execute(select(goals.c.body).where(goals.c.id == goal_id)).scalar())

    def open_in(self, session_id: str) -> Goal | None:
        return _load(self._db.execute(_OPEN_IN, {"session": session_id}).scalar())

    def page(self, limit: int, cursor: int | None, **having: str | None) -> Page[Goal]:
        chosen = (goals.c[name] == value for name, value in having.items() if value)
        found = newest_first(self._db, select(goals).where(*chosen), limit, cursor)
        return Page([Goal.model_validate_json(row.body) for row in found.items], found.next_cursor)


class GoalsWriter(GoalsReader):
    def save(self, goal: Goal) -> None:
        open_in = goal.session_id if goal.status in OPEN else None
        row = {"status": goal.status, "open_in": open_in, "body": goal.model_dump_json()}
        if not self._db.execute(update(goals).where(goals.c.id == goal.id), row).rowcount:
            self._db.execute(insert(goals), {"id": goal.id, "session_id": goal.session_id, **row})


def _load(body: str | None) -> Goal | None:
    return Goal.model_validate_json(body) if body else None

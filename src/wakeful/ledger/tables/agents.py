"""Registered workspaces."""

from collections.abc import Collection

from sqlalchemy import bindparam, insert, select, update

from wakeful.domain.agent import Agent
from wakeful.ledger.schema.sessions import agents
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.pages import Page, newest_first

_GET = select(agents.c.body).where(agents.c.id == bindparam("id"))


class AgentsReader(Queries):
    def get(self, agent_id: str) -> Agent | None:
        body = self._db.execute(_GET, {"id": agent_id}).scalar()
        return Agent.model_validate_json(body) if body else None

    def all(self, among: Collection[str] | None = None) -> list[Agent]:
        query = select(agents.c.body)
        bodies = self._db.execute(query if among is None else query.where(agents.c.id.in_(among)))
        return list(map(Agent.model_validate_json, bodies.scalars()))

    def page(
        self, limit: int, cursor: int | None, *, archived: bool, among: Collection[str] | None
    ) -> Page[Agent]:
        query = select(agents).where(agents.c.archived == archived)
        query = query if among is None else query.where(agents.c.id.in_(among))
        found = newest_first(self._db, query, limit, cursor)
        return Page([Agent.model_validate_json(row.body) for row in found.items], found.next_cursor)


class AgentsWriter(AgentsReader):
    def save(self, agent: Agent) -> None:
        row = {"archived": agent.archived_at is not None, "body": agent.model_dump_json()}
        if not self._db.execute(update(agents).where(agents.c.id == agent.agent_id), row).rowcount:
            self._db.execute(insert(agents), {"id": agent.agent_id, **row})

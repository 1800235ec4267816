"""The questions that live runs are waiting to have answered."""

from wakeful.domain.run import OpenQuestion
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call


def sees_host(call: Call) -> bool:
    """Deliveries, spending and conversations are the whole host's, and need a scope to read it."""
    may_read = call.token is None or not {"read", "admin"}.isdisjoint(call.token.scopes)
    return may_read and call.agents is None


def open_questions(call: Call, tx: Reader) -> list[OpenQuestion]:
    engine = call.engine
    asked = [*engine.dispatcher.runs.questions(), *engine.parts.cluster.questions(tx)]
    return asked if sees_host(call) else []

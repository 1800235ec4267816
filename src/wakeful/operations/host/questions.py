"""The questions that live runs are waiting to have answered."""

from wakeful.domain.types import Model
from wakeful.operations.declare import Call


class OpenQuestion(Model):
    run_id: str
    session_id: str | None
    name: str
    text: str


def sees_host(call: Call) -> bool:
    """Deliveries, spending and conversations are the whole host's, and need a scope to read it."""
    may_read = call.token is None or not {"read", "admin"}.isdisjoint(call.token.scopes)
    return may_read and call.agents is None


def open_questions(call: Call) -> list[OpenQuestion]:
    return [
        OpenQuestion(
            run_id=run_id,
            session_id=live.started.run.session_id,
            name=live.started.spec.name,
            text=asked.text,
        )
        for run_id, live in call.engine.runner.live.items()
        if sees_host(call) and (asked := live.recorder.question)
    ]

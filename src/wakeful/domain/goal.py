"""A goal: one objective that a session works at, turn after turn."""

from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import Field

from wakeful.domain.run import Run, RunStatus
from wakeful.domain.types import Instant, Model, new_id
from wakeful.errors import msg

DEFAULT_MAX_TURNS = 25
_FAILURES_TO_BLOCK = 6
_FIRST_BACKOFF = timedelta(seconds=5)


class GoalStatus(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    COMPLETE = "complete"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


OPEN = (GoalStatus.ACTIVE, GoalStatus.PAUSED)


class Goal(Model):
    id: str = Field(default_factory=lambda: new_id("goal"))
    session_id: str
    objective: str
    status: GoalStatus = GoalStatus.ACTIVE
    reason: str | None = None
    turns: int = 0
    max_turns: int = DEFAULT_MAX_TURNS
    deadline: Instant | None = None
    failures: int = 0
    """Turns in a row that did not complete."""
    created_at: Instant
    updated_at: Instant

    def set(self, status: GoalStatus, reason: str | None, now: datetime) -> None:
        self.status, self.reason, self.updated_at = status, reason, now

    def count(self, turn: Run, now: datetime) -> None:
        self.turns += turn.started_at is not None
        self.failures = 0 if turn.status is RunStatus.COMPLETED else self.failures + 1
        self.updated_at = now
        if self.status is not GoalStatus.ACTIVE or turn.error is None:
            return
        if turn.status is RunStatus.CANCELLED:
            self.set(GoalStatus.PAUSED, msg("Its turn was cancelled."), now)
        elif self.failures >= _FAILURES_TO_BLOCK:
            reason = msg(
                "{n} turns in a row failed: {why}", n=self.failures, why=turn.error.message
            )
            self.set(GoalStatus.BLOCKED, reason, now)

    def limit_reached(self, now: datetime) -> str | None:
        if self.turns >= self.max_turns:
            return msg("It reached its {--max-turns} of {n}.", n=self.max_turns)
        is_over = self.deadline and self.deadline <= now
        return msg("It reached its {--deadline}.") if is_over else None

    def next_turn_at(self, now: datetime) -> datetime | None:
        if not self.failures:
            return None
        return min(filter(None, [now + _FIRST_BACKOFF * 3 ** (self.failures - 1), self.deadline]))

    @property
    def message(self) -> str:
        """Each turn is told the objective again, as the start of a long session is summarised."""
        return (
            f"Work at this goal (turn {self.turns + 1} of {self.max_turns} at most):\n\n"
            f"{self.objective}\n\n"
            "When it is achieved, or you cannot go on without a person, use the wakeful tool: "
            'operation "goal update", input {"status": "complete" or "blocked", "reason": "..."}. '
            "Until then you will be given further turns."
        )

"""One mark on a task's timeline: a run, a span of slots or checks, or time with no host."""

from typing import Literal

from wakeful.domain.types import Instant, Model


class Mark(Model):
    kind: Literal["run", "check", "downtime"]
    outcome: str
    """A run's, as `outcome_of` gives it, a check's, or `down`."""
    at: Instant
    through: Instant | None = None
    count: int = 1
    run_id: str | None = None
    is_slot: bool = True
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None


def outcome_of(status: str, result: str | None) -> str:
    """A run in one word, which is `completed` only if the work is known to have succeeded."""
    if status != "completed" or result == "success":
        return status
    return result or "unreported"

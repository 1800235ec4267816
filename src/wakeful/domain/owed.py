"""News is owed until a run has handled it. This says what becomes of it when a run fails."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.domain.run import Run
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import say_time

MOST_OFFERS = 3
"""How often the news of a failed run is offered again without being asked."""
TRY_AGAIN = timedelta(minutes=15)


@dataclass(frozen=True)
class Owed:
    """Counts of the events that a failed run did not handle. They are owed until a run does."""

    again: int = 0
    """How many will be offered again."""
    for_owner: int = 0
    """How many wait for the owner to retry or dismiss them."""

    def explain(self, task: Task, run: Run) -> str:
        if self.for_owner:
            why = "It may have half acted on" if run.acted else "Wakeful has stopped retrying"
            return (
                f"{why} the news that woke it, which is still owed and stays under Needs "
                f"attention. Use `wakeful run retry {run.id}` or `wakeful task dismiss {task.id}`."
            )
        if not self.again:
            return ""
        when = "once the task is enabled"
        if task.status is TaskStatus.RUNNING and task.events_at is not None:
            when = f"on {say_time(task.events_at, task.spec.tz)}"
        return f"The news that woke it is still owed, and is offered again {when}."


def next_offer(task: Task, now: datetime) -> datetime:
    return next(iter(upcoming(task, [], 1)), now + TRY_AGAIN)

"""A task, and where it stands."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from wakeful.domain.schedule import Schedule
from wakeful.domain.spec import TaskSpec
from wakeful.domain.types import new_id


class TaskStatus(StrEnum):
    TODO = "todo"
    RUNNING = "running"
    """Its schedule is enabled. Whether anything is executing is another question."""
    STOPPED = "stopped"
    BLOCKED = "blocked"
    DONE = "done"
    ARCHIVED = "archived"


@dataclass(kw_only=True)
class Task:
    spec: TaskSpec
    created_at: datetime
    updated_at: datetime
    anchor: datetime
    """Where an interval's slots are counted from, unless the task has a start time."""
    id: str = field(default_factory=lambda: new_id("task"))
    status: TaskStatus = TaskStatus.TODO
    reason: str | None = None
    """Why it is done or blocked."""
    next_slot: datetime | None = None
    last_slot: datetime | None = None
    """The latest slot accounted for. No earlier one is armed, even if the clock is set back."""
    executions: int = 0
    readable: bool = True
    """False when the stored spec is damaged, and `spec` only stands in for it."""

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.spec, self.anchor)

    @property
    def due_at(self) -> datetime | None:
        """When the dispatcher must next look at it."""
        if self.status is not TaskStatus.RUNNING:
            return None
        if self.next_slot is None:
            return self.spec.deadline
        return self.schedule.due(self.next_slot, self.id) if self.spec.jitter else self.next_slot


@dataclass(frozen=True)
class Pause:
    """A stretch of time in which the tasks with a tag, or all tasks, do not run."""

    tag: str | None
    since: datetime
    until: datetime | None

    def covers(self, moment: datetime) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)

    def applies_to(self, task: Task) -> bool:
        return self.tag is None or self.tag in task.spec.tags


def pause_at(moment: datetime, task: Task, pauses: list[Pause]) -> Pause | None:
    return next((p for p in pauses if p.applies_to(task) and p.covers(moment)), None)

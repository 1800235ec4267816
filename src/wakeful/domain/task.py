"""A task with its status, the pauses that hold it back, and the comments on it."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal

from pydantic import Field

from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.schedule import Schedule
from wakeful.domain.spec import TaskSpec
from wakeful.domain.trigger_state import TriggerState
from wakeful.domain.types import Instant, Model, new_id


class TaskStatus(StrEnum):
    TODO = "todo"
    RUNNING = "running"
    """Its schedule is enabled. Whether anything is executing is another question."""
    STOPPED = "stopped"
    BLOCKED = "blocked"
    DONE = "done"
    ARCHIVED = "archived"


DORMANT = (TaskStatus.TODO, TaskStatus.STOPPED)
"""Not enabled, and `task run` would enable it."""
_ALWAYS = datetime.min.replace(tzinfo=UTC)
_RIGHT_AFTER = timedelta(minutes=1)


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
    work_not_done: bool = False
    """It was to run once, and that run failed or never took place. No run has succeeded since."""
    next_slot: datetime | None = None
    last_slot: datetime | None = None
    """The latest slot accounted for. No earlier one is armed, even if the clock is set back."""
    executions: int = 0
    state: TriggerState = field(default_factory=TriggerState)
    check_slot: datetime | None = None
    """The slot that is claimed and waits for its check's answer."""
    recheck_at: datetime | None = None
    """When a task that its failing checks blocked is checked again."""
    events_at: datetime | None = None
    """When events that wait, or are owed after a failed run, are next given a run."""
    webhook_secret: str | None = field(default=None, repr=False)
    last_said: str | None = None
    """The digest of the latest result that was not suppressed."""
    approved: dict[str, str] | None = None
    """`Run.made_with` of the latest approved run."""
    lasting_faults: int = 0
    passing_faults: int = 0
    backoff_since: datetime | None = None
    backoff_until: datetime | None = None
    snoozed_until: datetime | None = None
    """The end of its latest snooze. That needs no beginning, as earlier slots were claimed."""
    agent_id: str = ""
    """The id of its workspace's agent, whether or not the folder is registered."""
    session_id: str | None = None
    """The one session that all of its runs use, if it has one."""
    made_by: str | None = None
    """The owner, a token, or the task or session whose run made it."""
    depth: int = 0
    """0 if a person made it, and otherwise one more than the task whose run did."""
    readable: bool = True
    """False when the stored spec is damaged, and `spec` only stands in for it."""

    @property
    def is_made_by_run(self) -> bool:
        return re.fullmatch(r"(task|ses)_\w+", self.made_by or "") is not None

    @property
    def ended_undone(self) -> bool:
        return self.status is TaskStatus.DONE and self.work_not_done

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.spec, self.anchor)

    @property
    def due_at(self) -> datetime | None:
        """When the dispatcher must next look at it."""
        if self.status is not TaskStatus.RUNNING:
            return self.recheck_at
        due = self.next_slot or self.spec.deadline
        if self.next_slot is not None and (self.spec.jitter or self.snoozed_until):
            due = self.due(self.next_slot)
        # Owed news waits for the check's answer, so that one run gets both.
        return min(filter(None, [due, None if self.check_slot else self.events_at]), default=None)

    def due(self, slot: datetime) -> datetime:
        """When the slot is to run: after its jitter, or at the end of a snooze that puts it off."""
        due = self.schedule.due(slot, self.id)
        return max(due, self.put_off_to(slot) or due)

    @property
    def outlasts_snooze(self) -> bool:
        """Whether a snooze puts its work off, since no later slot would do as well."""
        spec = self.spec
        return spec.is_one_off or (spec.message is not None and spec.condition is None)

    def put_off_to(self, slot: datetime) -> datetime | None:
        """The snooze's end, if this is the last slot in it and is to run then."""
        until, deadline = self.snoozed_until, self.spec.deadline
        if until is None or slot >= until or not self.outlasts_snooze:
            return None
        following = self.schedule.after(slot)
        is_needed = following is None or following > until + _RIGHT_AFTER
        return until if is_needed and (deadline is None or until < deadline) else None

    def snooze_end(self, now: datetime) -> datetime | None:
        """None unless it is snoozed now."""
        until, may_fire = self.snoozed_until, self.status is TaskStatus.RUNNING or self.recheck_at
        return until if until and until > now and may_fire else None

    def is_ahead_of(self, now: datetime) -> bool:
        """Whether slots are on record that the clock has not reached, as when it was once wrong."""
        return self.last_slot is not None and self.last_slot > now + timedelta(minutes=10)

    def new_run(
        self, cause: Cause, at: datetime, *, slot: datetime | None = None, by_hand: bool = False
    ) -> Run:
        return Run(
            task_id=self.id,
            cause=cause,
            status=RunStatus.QUEUED,
            scheduled_at=at,
            runtime=self.spec.runtime,
            slot=slot,
            by_hand=by_hand,
            session_id=self.session_id,
            lock=self.spec.lock,
        )


def grace_of(task: Task | None) -> timedelta:
    """How long after its start an interrupted run may be taken up again, unasked."""
    return timedelta(hours=24) if task is None or task.spec.grace is None else task.spec.grace


@dataclass(frozen=True)
class Pause:
    """A stretch of time in which the tasks with a tag, or all tasks, do not run."""

    tag: str | None
    since: datetime
    until: datetime | None
    kind: Literal["paused", "snoozed", "backoff"] = "paused"
    """The last two are one task's own, and are stored with it."""

    def covers(self, moment: datetime) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)

    def applies_to(self, task: Task) -> bool:
        return self.tag is None or self.tag in task.spec.tags


def pause_at(moment: datetime, task: Task, pauses: list[Pause]) -> Pause | None:
    """Which of the pauses holds the task at that moment, or else its snooze."""
    pause = next((p for p in pauses if p.applies_to(task) and p.covers(moment)), None)
    if pause is None and task.snoozed_until and moment < task.snoozed_until:
        return Pause(None, _ALWAYS, task.snoozed_until, "snoozed")
    return pause


def pause_of_slot(slot: datetime, task: Task, pauses: list[Pause]) -> Pause | None:
    return pause_at(task.put_off_to(slot) or slot, task, pauses)


def with_backoff(task: Task, pauses: list[Pause]) -> list[Pause]:
    """The pauses, with the task's back-off added as one more."""
    if task.backoff_since is None:
        return pauses
    return [*pauses, Pause(None, task.backoff_since, task.backoff_until, "backoff")]


LONGEST_COMMENT = 64 * 1024


class Comment(Model):
    id: str = Field(default_factory=lambda: new_id("cmt"))
    task_id: str
    author: Literal["person", "agent"]
    """A run is an agent, and so is a token that is no admin."""
    body: str
    reply_to: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    """The run that wrote it, or that was given it. None while it waits for the next run."""
    created_at: Instant

    @property
    def _quoted(self) -> str:
        who = "The owner" if self.author == "person" else "An outside caller"
        return f"{who} commented on the task {self.task_id} (comment {self.id}):\n\n{self.body}"

    @property
    def as_turn(self) -> str:
        """The message of the turn that it becomes. The reply to a person is passed on to them."""
        return self._quoted if self.author == "person" else self.as_message

    @property
    def as_message(self) -> str:
        return (
            f"{self._quoted}\n\n"
            'To answer on its timeline, use the wakeful tool\'s operation "task comment" with '
            f'replyTo "{self.id}".'
        )
